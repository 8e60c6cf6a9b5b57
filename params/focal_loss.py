"""A loss of your own: the focal loss (Lin et al. 2017), which counts the words that are already likely for less."""

from torch import Tensor
from torch.nn import functional as F

GAMMA = 2


def loss(logits: Tensor, targets: Tensor) -> Tensor:
    """`logits` has a row for each token that is to be predicted, and `targets` has that token."""
    surprise = F.cross_entropy(logits, targets, reduction="none")
    doubt = 1 - (-surprise).exp()
    return (doubt**GAMMA * surprise).mean()
