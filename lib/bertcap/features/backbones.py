"""Photos and sounds to vectors, by a frozen Hugging Face encoder."""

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
from torch import Tensor
from torch.nn import functional as F

from bertcap.config.keys import NEARBY
from bertcap.config.settings import AudioFeatures, ImageFeatures
from bertcap.data.media import read_image, read_sound
from bertcap.data.store import FeatureStore, write_store
from bertcap.data.vectors import read_regions
from bertcap.errors import InputError, listing
from bertcap.system.cpu_kernels import use_fast_linear
from bertcap.system.devices import autocast, choose_device
from bertcap.system.hub import folder_identity, model_folder
from bertcap.system.progress import batches_of

# Loading a Hugging Face encoder of photos or sounds.

UNUSED = ("pooler.", "masked_spec_embed", "num_batches_tracked")  # weights that no feature depends on


def about_backbone(name: str, folder: Path, store: Path) -> dict[str, str]:
    """What the features in the folder `store` say of the backbone that made them, which was read from `folder`."""
    nearby = {NEARBY: os.path.relpath(name, store.resolve())} if Path(name).is_dir() else {}
    return {"source": "backbone", "revision": folder_identity(folder)} | nearby


def feature_settings(about: dict[str, Any], stage: Path) -> dict[str, Any]:
    """The settings of these features, with a local backbone where it is now, seen from a `stage` beside theirs."""
    moved = NEARBY in about and not Path(about["settings"]["backbone"]).exists()
    return about["settings"] | ({"backbone": str((stage / about[NEARBY]).resolve())} if moved else {})


def from_pretrained(loader: Any, name: str, folder: Path, **options: Any) -> Any:
    """`loader` is one of transformers' Auto classes."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return loader.from_pretrained(folder, **options)
    except Exception as error:  # transformers, safetensors and torch each have their own
        raise InputError(f"the backbone {name} cannot be loaded: {error}") from None


def load_encoder(name: str, folder: Path, tower: str) -> Any:
    """The model's encoder, or its `tower` if it has several, as CLIP has. All its weights must be in the folder."""
    from transformers import AutoModel

    model, report = from_pretrained(AutoModel, name, folder, dtype=torch.float32, output_loading_info=True)
    encoder = model.get_encoder() if model.config.is_encoder_decoder else getattr(model, tower, model)
    prefix = next(path for path, module in model.named_modules() if module is encoder)
    absent = [key for key in report["missing_keys"] if key.startswith(prefix) and not any(x in key for x in UNUSED)]
    if absent:
        others = f"; it has names such as {min(report['unexpected_keys'])!r}" if report["unexpected_keys"] else ""
        raise InputError(f"the backbone {name} has no trained weights for {listing(sorted(absent), 2)}{others}")
    return encoder.eval()


# Photos to vectors, by a frozen pre-trained backbone: one for the whole picture, then a pooled grid.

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


# Sounds to vectors by a frozen Hugging Face encoder, such as Whisper's or wav2vec 2.0, pooled over time.

SHORTEST = 0.1  # seconds; less would not fill an encoder's first window
LONGEST = 30  # seconds at a time, for an encoder without a window of its own; attention grows with the square
AST_FRAME = 0.01  # seconds


class SoundBackbone:
    def __init__(self, settings: AudioFeatures, device: str = "auto", revision: str | None = None) -> None:
        from transformers import AutoFeatureExtractor

        name = str(settings.backbone)
        self.settings, self.device = settings, choose_device(device)
        self.folder = model_folder(name, reads="media", revision=revision)
        model = load_encoder(name, self.folder, "audio_model")
        if model.main_input_name not in ("input_features", "input_values"):
            raise InputError(f"the backbone {name} is not an audio model")
        self.kind, self.model = model.config.model_type, use_fast_linear(model.to(self.device))
        self.extractor = from_pretrained(AutoFeatureExtractor, name, self.folder)
        self.rate: int = self.extractor.sampling_rate
        # Some encoders always read this many seconds, and fill a shorter sound up.
        self.window: float | None = (
            self.extractor.max_length * AST_FRAME
            if self.kind == "audio-spectrogram-transformer"
            else getattr(self.extractor, "chunk_length", None) or getattr(self.extractor, "max_length_s", None)
        )

    def __call__(self, paths: Sequence[Path]) -> Iterator[np.ndarray]:
        """(seconds × vectors_per_second, width) for each sound. They go one by one, so none is padded to another."""
        for (path,) in batches_of(paths, 1, "features"):
            waveform = read_sound(path, self.settings.seconds, self.rate)
            size = round((self.window or LONGEST) * self.rate)
            frames = torch.cat([self._frames(waveform[at : at + size]) for at in range(0, len(waveform), size)])
            count = min(len(frames), math.ceil(len(waveform) / self.rate * self.settings.vectors_per_second))
            yield F.adaptive_avg_pool1d(frames.T, count).T.cpu().numpy()

    @torch.no_grad()
    def _frames(self, waveform: np.ndarray) -> Tensor:
        """(time, width), without the frames that stand for filling."""
        waveform = np.pad(waveform, (0, max(0, round(SHORTEST * self.rate) - len(waveform))))
        inputs = self.extractor(waveform, sampling_rate=self.rate, return_tensors="pt").to(self.device)
        with autocast(self.device):
            hidden = self.model(**inputs).last_hidden_state[0].float()
        if hidden.dim() == 3:  # CLAP: (width, band, time)
            hidden = hidden.mean(1).T
        elif self.kind == "audio-spectrogram-transformer":  # two class tokens, then the patches band by band
            bands, _ = self.model.embeddings.get_shape(self.model.config)
            hidden = hidden[2:].unflatten(0, (bands, -1)).mean(0)
        return hidden[: math.ceil(len(hidden) * len(waveform) / self.rate / self.window)] if self.window else hidden
