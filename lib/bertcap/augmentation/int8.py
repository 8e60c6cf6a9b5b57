"""A masked language model's products in 8-bit integers, which some processors do four times as fast."""

import torch
from torch import Tensor, nn

from bertcap.system.devices import choose_device

LEVELS = 127


def int8_is_faster(device: str = "auto") -> bool:
    """Only on a processor with AVX-512 VNNI. Elsewhere the rounding costs more than it saves."""
    return choose_device(device).type == "cpu" and torch.cpu._is_vnni_supported()


def _rounded(x: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers and a scale for each row, so that no row depends on the others in its batch."""
    scale = torch.maximum(x.amax(1, keepdim=True), -x.amin(1, keepdim=True)).clamp_(min=1e-12) / LEVELS
    return (x / scale).round_(), scale


class Int8Linear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        whole, scale = _rounded(layer.weight.detach())
        self.whole, self.scale, self.bias = whole.to(torch.int8), scale[:, 0], layer.bias

    def forward(self, x: Tensor) -> Tensor:
        whole, scale = _rounded(x.flatten(0, -2))
        product = torch._int_mm(whole.to(torch.int8), self.whole.T)
        result = product.float().mul_(scale)
        result = (
            result.mul_(self.scale) if self.bias is None else torch.addcmul(self.bias, result, self.scale, out=result)
        )
        return result.unflatten(0, x.shape[:-1])


def use_int8(model: nn.Module) -> None:
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, Int8Linear(child))
