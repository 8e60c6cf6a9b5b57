"""A trained run, loaded to caption new photos or sounds."""

import os
import warnings
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from bertcap.config.models import size_from
from bertcap.config.settings import AudioFeatures, ImageFeatures, Train
from bertcap.data.files import SUFFIXES, files_under
from bertcap.data.media import check_audible, read_image
from bertcap.data.store import load_scale
from bertcap.data.vectors import vector_hash
from bertcap.errors import InputError
from bertcap.features.backbones import ImageEncoder, SoundBackbone, feature_settings, recorded_normalisation
from bertcap.features.sounds import SoundEncoder, cnn10_role, load_trunk
from bertcap.metrics.consensus import GramWeights
from bertcap.models.bert_decoder import BertShape
from bertcap.models.cnn10 import CNN10
from bertcap.system.devices import choose_device
from bertcap.system.progress import batches_of
from bertcap.system.storage import file_digest, read_json
from bertcap.system.tensorfiles import load_weights
from bertcap.training.decoding import Caption, Draws, caption_text, decode_tokens
from bertcap.training.finished import stage_folder
from bertcap.training.models import new_captioner
from bertcap.training.neighbours import Neighbours
from bertcap.training.vocabulary import stored_vocabulary

PathLike = str | os.PathLike[str]


def load_captioner(
    run_folder: PathLike, *, phase: str | None = None, device: str = "auto", code: PathLike | None = None
) -> "RunCaptioner":
    """Load a run, such as `results/demo/runs/image-none-seed0`, or `flickr8k-photos` or `esc10-sounds`, which ship.

    `phase="xe"` gives the model as it was before self-critical training. A run of your own model needs the file that
    defines it as `code`, so that a folder from someone else can never run a file by itself.
    """
    folder = stage_folder(Path(run_folder), "train")
    described = read_json(folder / "captioner.json", "captioner")
    file, _, name = described["size"]["architecture"].rpartition(":")
    if file and not code:
        raise InputError(f"this run's model is the class {name} of {Path(file).name}; give that file as `code`")
    if code and not file:
        raise InputError("`code` is for a run of your own model, and this run's model is built in")
    if code:
        described["size"]["architecture"] = f"{code}:{name}"
    kind = NeighboursCaptioner if name == "neighbours" else TrainedCaptioner
    return kind(folder, described, phase, device)


def _listed(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


class RunCaptioner:
    """From files to features, and from those to captions by its subclass's `draw`."""

    def __init__(self, folder: Path, described: dict[str, Any], phase: str | None, device: str) -> None:
        chosen = read_json(folder / "training.json", "training")["chosen"]
        self.phase: str = phase or list(chosen)[-1]
        if self.phase not in chosen:
            raise InputError(f"this run has no phase {phase!r}; it has {', '.join(chosen)}")
        self.folder, self.device, self.features = folder, device, described["features"]
        self.chosen, self.settings, self.seed = chosen[self.phase], Train(**described["train"]), described["seed"]
        self.modality: str = self.features["modality"]
        self.width: int = described["feature_size"]

    def draw(self, items: Sequence[np.ndarray], draws: Draws) -> list[list[str]]:
        """By draw and item, the captions of (rows, width) arrays as the encoder made them."""
        raise NotImplementedError

    @cached_property
    def encoder(self) -> ImageEncoder | SoundEncoder | SoundBackbone:
        """From files to the features that this model was trained on."""
        if self.features["source"] == "regions":
            raise InputError("this run was trained on published region features, which cannot be made for new photos")
        if self.features["settings"].get("vectors"):
            raise InputError(
                "this run was trained on ready vectors; make those of new files, and call caption_features"
            )
        values, revision = feature_settings(self.features, self.folder), self.features.get("revision")
        if self.modality == "image":
            normalisation = recorded_normalisation(self.features, values["backbone"])
            return ImageEncoder(ImageFeatures(**values), self.device, revision, normalisation)
        settings = AudioFeatures(**values)
        if settings.backbone:
            return SoundBackbone(settings, self.device, revision)
        return SoundEncoder(settings, load_trunk(self.folder, settings) if settings.frozen else None, self.device)

    def caption(self, paths: PathLike | Iterable[PathLike]) -> list[str]:
        """One caption for each photo or sound file. A folder stands for those in it, in the order of `caption_files`.

        A damaged or silent file is an error if it was named. In a folder, it gets a warning and an empty caption.
        """
        given = _listed(paths)
        if not any(path.is_dir() for path in given):
            if not isinstance(self.encoder, ImageEncoder):  # a photo is checked as it is read
                for file in given:
                    self._check(file)
            return self._captions(given)
        table = self.caption_files(given)
        for problem in filter(None, table["problem"]):
            warnings.warn(problem, stacklevel=2)
        return table["caption"].tolist()

    def caption_files(self, paths: PathLike | Iterable[PathLike]) -> pd.DataFrame:
        """Columns file, caption and problem. A file that cannot be read, or is silent, has a problem and no caption."""
        files: list[Path] = []
        for path in _listed(paths):
            ends = tuple(SUFFIXES[self.modality])
            own = (
                [path / name for name in files_under(path) if name.lower().endswith(ends)] if path.is_dir() else [path]
            )
            if not own:
                raise InputError(f"{path} holds no {self.modality} files")
            files += own
        problems = [self._problem(file) for batch in batches_of(files, 32, "checking files") for file in batch]
        texts = iter(self._captions([file for file, problem in zip(files, problems, strict=True) if not problem]))
        captions = ["" if problem else next(texts) for problem in problems]
        return pd.DataFrame({"file": [file.as_posix() for file in files], "caption": captions, "problem": problems})

    def _problem(self, file: Path) -> str:
        try:
            self._check(file)
        except InputError as error:
            return str(error)
        return ""

    def _check(self, file: Path) -> None:
        if self.modality == "image":
            read_image(file)
        else:
            check_audible(file, self.features["settings"].get("seconds"))

    def _captions(self, files: list[Path]) -> list[str]:
        captions = []
        for part in batches_of(files, 256, "captioning"):
            draws = Draws(self.seed, [file_digest(file)[:16] for file in part])
            captions += self.draw(list(self.encoder(part)), draws)[0]
        return captions

    def caption_features(self, items: Sequence[np.ndarray]) -> list[str]:
        """One caption for each (rows, width) array, as the encoder made it: standardising is done here."""
        for features in items:
            self._rows(features)  # which refuses another shape
        return self.draw(items, self._draws(items))[0]

    def _draws(self, items: Sequence[np.ndarray]) -> Draws:
        return Draws(self.seed, [vector_hash(np.asarray(rows))[:16] for rows in items])

    def _rows(self, features: np.ndarray) -> np.ndarray:
        rows = np.atleast_2d(np.asarray(features, dtype=np.float32))[: self.settings.max_regions]
        if rows.shape[1:] != (self.width,) or not len(rows):
            raise InputError(f"this run reads arrays of shape (rows, {self.width}), not {np.shape(features)}")
        return rows


class NeighboursCaptioner(RunCaptioner):
    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours.load(self.folder)

    def __repr__(self) -> str:
        return f"<{self.modality} captioner by the {self.chosen['neighbours']} nearest training items>"

    def draw(self, items: Sequence[np.ndarray], draws: Draws) -> list[list[str]]:
        return self.neighbours(list(map(self._rows, items)), self.chosen["neighbours"], draws)


class TrainedCaptioner(RunCaptioner):
    def __init__(self, folder: Path, described: dict[str, Any], phase: str | None, device: str) -> None:
        super().__init__(folder, described, phase, device)
        self.beam: int = self.chosen["beam"]
        self.vocabulary, self.scale = stored_vocabulary(described["vocabulary"]), load_scale(folder, self.features)
        self.weights = GramWeights.load(folder) if self.settings.decode == "consensus" else None
        fine_tuned = cnn10_role(self.features) == "fine-tuned"
        with torch.random.fork_rng(devices=[]):
            model = new_captioner(
                size_from(described["size"]),
                self.vocabulary.names,
                described["feature_size"],
                max_length=self.settings.positions,
                trunk=CNN10(self.features["settings"]["channels"]) if fine_tuned else None,
                shape=BertShape(**described["shape"]) if "shape" in described else None,
            )
        load_weights(model, folder / f"{self.phase}.safetensors")
        self.model = model.to(choose_device(device)).eval()

    def __repr__(self) -> str:
        decoding = f"beam {self.beam}, consensus" if self.settings.decode == "consensus" else f"beam {self.beam}"
        return f"<{self.modality} captioner {type(self.model).__name__}, phase {self.phase}, {decoding}>"

    def draw(self, items: Sequence[np.ndarray], draws: Draws) -> list[list[str]]:
        found = self._tokens(items, draws)
        return [[caption_text(tokens, self.vocabulary, self.settings) for tokens in drawn] for drawn in found]

    def _tokens(self, items: Sequence[np.ndarray], draws: Draws) -> list[list[Caption]]:
        inputs = list(map(self._input, items))
        found = decode_tokens(self.model, self.vocabulary, inputs, self.settings, [self.beam], self.weights, draws)
        return found[self.beam]

    def _input(self, features: np.ndarray) -> np.ndarray:
        return self.scale(self._rows(features)) if self.scale else self._rows(features)

    @torch.no_grad()
    def attention(self, features: np.ndarray, file: Path | None = None) -> tuple[list[str], np.ndarray]:
        """The caption's words, and for each the decoder's attention over the item, averaged over heads and layers.

        Given the `file` that the features are from, the caption is the one that `caption` gives it.
        """
        special, device = self.vocabulary.special, choose_device(self.device)
        draws = Draws(self.seed, [file_digest(file)[:16]]) if file else self._draws([features])
        tokens = [token for token in self._tokens([features], draws)[0][0] if token not in (special.end, special.pad)]
        seen: list[torch.Tensor] = []
        self.model.probe.seen = seen
        try:
            item = torch.tensor(self._input(features)[None], device=device)
            self.model(item, torch.tensor([[special.start, *tokens]], device=device))
        finally:
            self.model.probe.seen = None
        # A Transformer reports all words once per layer; an LSTM, one word per step.
        weights = torch.cat(seen, 1)[0].unflatten(0, (-1, len(tokens) + 1)).mean(0)
        return [self.vocabulary.piece(token) for token in tokens], weights[:-1].cpu().numpy()
