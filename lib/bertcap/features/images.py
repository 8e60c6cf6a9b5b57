"""Photos to vectors, by a frozen pre-trained backbone: one for the whole picture, then a pooled grid."""

import inspect
import json
import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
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
from bertcap.features.backbones import about_backbone, from_pretrained
from bertcap.models.cpu_kernels import use_fast_linear
from bertcap.system.devices import autocast, choose_device
from bertcap.system.hub import model_folder
from bertcap.system.progress import batches_of

IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


class ImageEncoder:
    def __init__(self, settings: ImageFeatures, device: str = "auto") -> None:
        self.settings, self.device, self.folder = settings, choose_device(device), model_folder(settings.backbone)
        path = self.folder / "preprocessor_config.json"
        stated = IMAGENET | (json.loads(path.read_text(encoding="utf-8")) if path.exists() else {})
        self.mean, self.std = (torch.tensor(stated[key], device=self.device).view(-1, 1, 1) for key in IMAGENET)

    @cached_property
    def backbone(self) -> Any:
        model = from_pretrained("AutoModel", self.settings.backbone, self.folder)
        model = getattr(model, "vision_model", model)  # CLIP and its like
        if model.main_input_name != "pixel_values":
            raise InputError(f"the backbone {self.settings.backbone} is not an image model")
        return use_fast_linear(model.eval().to(self.device))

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
    about |= about_backbone(settings.backbone, folder)
    return write_store(folder, list(files), lambda ids: zip(ids, encoder([files[i] for i in ids]), strict=True), about)
