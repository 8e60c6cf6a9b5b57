"""Photos to vectors, by a frozen pre-trained backbone: one for the whole picture, then a pooled grid."""

import inspect
import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn import functional as F

from bertcap.config.settings import ImageFeatures
from bertcap.data.media import read_image
from bertcap.data.regions import read_regions
from bertcap.data.store import FeatureStore, write_store
from bertcap.errors import InputError
from bertcap.features.backbones import about_backbone, from_pretrained, load_encoder
from bertcap.models.cpu_kernels import use_fast_linear
from bertcap.system.devices import autocast, choose_device
from bertcap.system.hub import model_folder
from bertcap.system.progress import batches_of

Normalisation = dict[str, list[float]]  # the mean and the deviation of each colour, on a scale from 0 to 1
IMAGENET: Normalisation = {"mean": [0.485, 0.456, 0.406], "deviation": [0.229, 0.224, 0.225]}


def read_normalisation(name: str, folder: Path) -> Normalisation:
    """As the model's own image processor applies it."""
    # The name that transformers exports asks for torchvision, although this class can do without.
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    processor = from_pretrained(AutoImageProcessor, name, folder)
    mean, deviation = (processor.image_mean, processor.image_std) if processor.do_normalize else (0.0, 1.0)
    white = 255 * processor.rescale_factor if processor.do_rescale else 255
    if getattr(processor, "do_flip_channel_order", False) or getattr(processor, "rescale_offset", False):
        raise InputError(f"the backbone {name} reorders or shifts its colours, which bertcap does not do")
    return {
        "mean": (np.broadcast_to(mean, 3) / white).tolist(),
        "deviation": (np.broadcast_to(deviation, 3) / white).tolist(),
    }


def recorded_normalisation(about: dict[str, Any], backbone: str) -> Normalisation | None:
    """Up to features format 3 it was not recorded, and was ImageNet's for a folder without that one file."""
    bare = Path(backbone).is_dir() and not Path(backbone, "preprocessor_config.json").exists()
    return about.get("normalisation") or (IMAGENET if bare else None)


class ImageEncoder:
    """A trained run gives the `revision` and the `normalisation` that it was trained with."""

    def __init__(
        self,
        settings: ImageFeatures,
        device: str = "auto",
        revision: str | None = None,
        normalisation: Normalisation | None = None,
    ) -> None:
        self.settings, self.device = settings, choose_device(device)
        self.folder = model_folder(settings.backbone, reads=None if normalisation else "media", revision=revision)
        self.backbone = load_encoder(settings.backbone, self.folder, "vision_model")
        if self.backbone.main_input_name != "pixel_values":
            raise InputError(f"the backbone {settings.backbone} is not an image model")
        use_fast_linear(self.backbone.to(self.device))
        self.normalisation = normalisation or read_normalisation(settings.backbone, self.folder)
        self.mean = torch.tensor(self.normalisation["mean"], device=self.device).view(-1, 1, 1)
        self.std = torch.tensor(self.normalisation["deviation"], device=self.device).view(-1, 1, 1)

    def pixels(self, path: Path) -> np.ndarray:
        """The whole picture, squashed rather than cropped: a caption may mention what is at the edge."""
        return np.asarray(read_image(path).resize((self.settings.pixels,) * 2, Image.Resampling.BICUBIC))

    def __call__(self, paths: Sequence[Path]) -> Iterator[np.ndarray]:
        """(1 + grid², width) for each photo."""
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for batch in batches_of(paths, 32 if self.device.type == "cpu" else 128, "features"):
                yield from self._vectors(np.stack(list(pool.map(self.pixels, batch))))

    @torch.no_grad()
    def _vectors(self, pictures: np.ndarray) -> np.ndarray:
        x = (torch.from_numpy(pictures).to(self.device).permute(0, 3, 1, 2) / 255 - self.mean) / self.std
        # ViT, CLIP and SigLIP take pictures of another size than their own only when asked to.
        resizing = {"interpolate_pos_encoding": True}
        if not resizing.keys() <= inspect.signature(self.backbone.forward).parameters.keys():
            resizing = {}
        with autocast(self.device):
            output = self.backbone(pixel_values=x, **resizing)
        hidden = output.last_hidden_state.float()
        if hidden.dim() == 4:  # a convolutional map, (B, width, side, side)
            cells, whole = hidden, hidden.mean((2, 3))
        else:  # tokens: any class and register tokens come before the patches
            side = math.isqrt(hidden.shape[1])
            cells = hidden[:, -side * side :].mT.unflatten(2, (side, side))
            if hidden.shape[1] > side * side:
                whole = hidden[:, 0]
            else:  # SigLIP pools by attention
                whole = hidden.mean(1) if output.get("pooler_output") is None else output.pooler_output.float()
        grid = F.adaptive_avg_pool2d(cells, self.settings.grid).flatten(2).mT
        return torch.cat([whole[:, None], grid], 1).cpu().numpy()


def image_features(files: dict[str, Path], settings: ImageFeatures, regions: Path | None, folder: Path) -> FeatureStore:
    """Extract the features into `folder`, or with `regions` copy the published ones there."""
    about = {"modality": "image", "settings": settings.model_dump()}
    if regions:
        return write_store(folder, list(files), lambda ids: read_regions(regions, ids), about | {"source": "regions"})
    encoder = ImageEncoder(settings)
    about |= about_backbone(settings.backbone, encoder.folder, folder) | {"normalisation": encoder.normalisation}
    return write_store(folder, list(files), lambda ids: zip(ids, encoder([files[i] for i in ids]), strict=True), about)
