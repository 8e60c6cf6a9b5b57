"""Pre-trained models by Hugging Face name or local folder. A cached model never touches the network."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from bertcap.errors import InputError, Unavailable, Unreachable
from bertcap.system.download import ATTEMPTS, BUSY, back_off
from bertcap.system.storage import digest, file_digest

T = TypeVar("T")
DESCRIPTION = [
    "config.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "spiece.model",
    "spm.model",
    "sentencepiece.model",
    "sentencepiece.bpe.model",
    "tokenizer.model",
]
WEIGHTS = ["model.safetensors", "model.safetensors.index.json", "pytorch_model.bin"]  # best first
# The short names redirect to these; resolving them here keeps one copy in the cache.
OWNERS = {
    "bert-base-uncased": "google-bert",
    "bert-base-cased": "google-bert",
    "distilbert-base-uncased": "distilbert",
    "roberta-base": "FacebookAI",
}


class NotOnHub(Unavailable):
    pass


def full_name(name: str) -> str:
    return f"{OWNERS[name]}/{name}" if name in OWNERS else name


def _has(folder: Path, files: list[str]) -> bool:
    """Whether it holds config.json and one of these files. An index of weights counts only with all its shards."""

    def whole(path: Path) -> bool:
        return path.is_file() and (path.name != WEIGHTS[1] or all((folder / s).is_file() for s in _shards(path)))

    return (folder / "config.json").is_file() and any(whole(folder / file) for file in files)


def local_folder(name: str, *, weights: bool = True) -> Path | None:
    """The model's folder, if it is on this machine."""
    if Path(name).is_dir():
        if not _has(Path(name), WEIGHTS if weights else DESCRIPTION[1:]):
            raise Unavailable(f"the model folder {name} needs config.json, its tokenizer and {WEIGHTS[0]}")
        return Path(name)
    if name.startswith((".", "/", "~")) or name.count("/") > 1 or "\\" in name:
        raise Unavailable(f"the model folder {name} does not exist")
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(full_name(name), "config.json")
    except ValueError:
        raise Unavailable(f"{name!r} is neither a folder nor a Hugging Face model name") from None
    if not isinstance(config, str):
        return None
    folder = Path(config).parent  # another program may have cached only a part
    return folder if _has(folder, DESCRIPTION[1:]) and (_has(folder, WEIGHTS) or not weights) else None


def model_folder(name: str, *, weights: bool = True) -> Path:
    """The model's folder, downloaded first if need be. Without `weights`: its sizes and tokenizer only."""
    if folder := local_folder(name, weights=weights):
        return folder
    check_reachable(name, weights=weights)
    for file in DESCRIPTION[1:]:
        _fetch_if_there(name, file)
    folder = _fetch(name, DESCRIPTION[0]).parent  # last, since a folder without it does not count as cached
    if weights and not any(_fetch_weights(name, file) for file in WEIGHTS):
        raise Unavailable(f"{name} has no PyTorch weights on Hugging Face")
    return folder


def _fetch(name: str, file: str) -> Path:
    """Files are asked for by name, since a mirror of the hub may not list them."""
    from huggingface_hub import hf_hub_download

    return Path(_asked(name, partial(hf_hub_download, full_name(name), file)))


def _fetch_if_there(name: str, file: str) -> Path | None:
    try:
        return _fetch(name, file)
    except NotOnHub:
        return None


def _fetch_weights(name: str, file: str) -> bool:
    path = _fetch_if_there(name, file)
    if path and file == WEIGHTS[1]:
        for shard in _shards(path):
            _fetch(name, shard)
    return path is not None


def _shards(index: Path) -> list[str]:
    return sorted(set(json.loads(index.read_text(encoding="utf-8"))["weight_map"].values()))


def check_reachable(name: str, *, weights: bool = True) -> None:
    """Raise unless the model is here or could be downloaded. Downloads nothing."""
    if local_folder(name, weights=weights):
        return
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    _asked(name, lambda: get_hf_file_metadata(hf_hub_url(full_name(name), "config.json"), timeout=5))


def check_masked_lm(name: str) -> None:
    """Raise unless the model's config.json names a kind that can fill in a word. Stores nothing."""
    if folder := local_folder(name, weights=False):
        config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    else:
        from huggingface_hub import get_session, hf_hub_url
        from huggingface_hub.utils import build_hf_headers

        get = partial(get_session().get, hf_hub_url(full_name(name), "config.json"), headers=build_hf_headers())
        config = _asked(name, lambda: get(follow_redirects=True, timeout=10).raise_for_status().json())
    if (kind := config.get("model_type", "bert")) not in ("bert", "distilbert", "roberta"):  # spares a slow import
        from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

        if kind not in MODEL_FOR_MASKED_LM_MAPPING_NAMES:
            raise InputError(f"{name} is a {kind} model, and augment.model must be a masked language model like BERT")


def _asked(name: str, call: Callable[[], T], attempt: int = 1) -> T:
    """A request to the hub, made again while the hub says that it is busy."""
    try:
        return call()
    except Exception as error:  # the hub client raises its own errors, httpx's and OSError
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        status = getattr(response, "status_code", None)
        if response is None or status not in BUSY or attempt == ATTEMPTS:
            cause = f"HTTP {status}" if status else getattr(error, "strerror", None) or type(error).__name__
            failed = f"{name} could not be fetched from Hugging Face ({cause})"
            if status in (401, 403, 404):
                refusal = NotOnHub if status == 404 else Unavailable
                raise refusal(f"{failed}; check the name, or give a folder") from None
            raise Unreachable(f"{failed}; try again later, or give a folder") from None
    back_off(attempt, response.headers)
    return _asked(name, call, attempt + 1)


def folder_identity(folder: Path) -> str:
    """A name that changes with the model: its revision, or for a local folder a hash of its files."""
    if folder.parent.name == "snapshots":
        return folder.name[:16]
    return digest([(path.name, file_digest(path)) for path in sorted(folder.iterdir()) if path.is_file()])
