"""Starting from another run's weights, with rows added for the words that it did not know."""

from pathlib import Path

import torch
from torch import nn

from bertcap.config.warm_starts import check_same_features
from bertcap.data.store import FeatureStore
from bertcap.errors import InputError
from bertcap.models.interface import Captioner
from bertcap.system.storage import TRUNK, read_json
from bertcap.system.tensorfiles import load_tensors
from bertcap.training.vocabulary import Vocabulary, stored_vocabulary


@torch.no_grad()
def load_start(model: Captioner, vocabulary: Vocabulary, store: FeatureStore, folder: Path) -> None:
    """Copy in the final weights of the run in `folder`. A new word keeps the row that `model` gave it."""
    described = read_json(folder / "captioner.json", "captioner")
    check_same_features(described["features"], store.about)
    if described["feature_size"] != store.width:
        raise InputError(f"train.init: that run read vectors {described['feature_size']} wide, not {store.width}")
    if (folder / TRUNK).exists() and not _same_weights(folder / TRUNK, store.folder / TRUNK):
        raise InputError("train.init: that run listened through another frozen CNN10; name it as features.trunk too")
    phase = list(read_json(folder / "training.json", "training")["chosen"])[-1]
    weights, before = (
        load_tensors(folder / f"{phase}.safetensors")[0]["model"],
        stored_vocabulary(described["vocabulary"]),
    )
    ours = {name: number for number, name in enumerate(vocabulary.names)}
    rows = torch.tensor([ours[name] for name in before.names])
    embeddings = [m.weight for m in model.modules() if isinstance(m, nn.Embedding) and len(m.weight) == len(vocabulary)]
    by_word = [*embeddings, *model.word_layer]
    for name, tensor in model.state_dict(keep_vars=True).items():
        theirs = weights[name].to(tensor)
        if any(tensor is other for other in by_word) and len(theirs) == len(before):
            tensor[rows] = theirs
        elif name == "positions":  # M2's table is as long as the longest caption
            tensor[: len(theirs)] = theirs[: len(tensor)]
        else:
            tensor.copy_(theirs)
    model.warm = True


def _same_weights(a: Path, b: Path) -> bool:
    ours, theirs = (load_tensors(path)[0]["model"] for path in (a, b))
    return ours.keys() == theirs.keys() and all(torch.equal(x, theirs[name]) for name, x in ours.items())
