"""Pre-trained models by Hugging Face name or local folder. A cached model never touches the network."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

from bertcap.errors import InputError, Unavailable, Unreachable
from bertcap.system.download import ATTEMPTS, BUSY, back_off, fetch
from bertcap.system.storage import cache_folder, digest, file_digest

T = TypeVar("T")
Reads = Literal["text", "media"]
REVISIONS = "BERTCAP_REVISIONS"  # set by the runner: {name: the revision that the study's earlier stages used}
CONFIG = "config.json"
READERS: dict[Reads, list[str]] = {  # a model needs one of these to read its input
    "text": ["tokenizer.json", "vocab.txt", "vocab.json", "spiece.model", "spm.model", "sentencepiece.model",
             "sentencepiece.bpe.model", "tokenizer.model"],
    "media": ["preprocessor_config.json", "processor_config.json"],
}  # fmt: skip
DESCRIPTION = [*READERS["text"], *READERS["media"], "tokenizer_config.json", "special_tokens_map.json", "merges.txt"]
WEIGHTS = [  # best first
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
]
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


def weight_files(folder: Path) -> list[Path]:
    """The best weights that are whole. An index counts only with all its shards."""
    for path in (folder / name for name in WEIGHTS):
        if path.is_file():
            files = [folder / shard for shard in _shards(path)] if path.suffix == ".json" else [path]
            if all(file.is_file() for file in files):
                return files
    return []


def _shards(index: Path) -> list[str]:
    return sorted(set(_read_json(index)["weight_map"].values()))


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error})") from None


def _lacks(folder: Path, weights: bool, reads: Reads | None) -> str | None:
    if not (folder / CONFIG).is_file():
        return CONFIG
    if reads and not any((folder / name).is_file() for name in READERS[reads]):
        return "its tokenizer's files" if reads == "text" else READERS[reads][0]
    if weights and not weight_files(folder):
        return f"its weights ({WEIGHTS[0]}, or all their shards)"
    return None


def _pinned(name: str, revision: str | None) -> str | None:
    return revision or json.loads(os.environ.get(REVISIONS, "{}")).get(name)


def _snapshot(name: str, revision: str | None) -> Path | None:
    """The model's folder in the cache, however much of it is there. A `revision` may be the start of a hash."""
    from huggingface_hub import constants, try_to_load_from_cache
    from huggingface_hub.file_download import repo_folder_name

    try:
        config = try_to_load_from_cache(full_name(name), CONFIG)
    except ValueError:
        raise Unavailable(f"{name!r} is neither a folder nor a Hugging Face model name") from None
    if revision:
        home = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=full_name(name), repo_type="model"))
        return next(home.glob(f"snapshots/{revision}*"), None)
    return Path(config).parent if isinstance(config, str) else None


def local_folder(
    name: str, *, weights: bool = True, reads: Reads | None = None, revision: str | None = None
) -> Path | None:
    """The model's folder, if all that is needed of it is on this machine. Another program may have cached a part."""
    if Path(name).is_dir():
        if lacking := _lacks(Path(name), weights, reads):
            raise Unavailable(f"the model folder {name} lacks {lacking}")
        if revision and revision not in (folder_identity(Path(name)), _identity_in_features_3(Path(name))):
            raise InputError(f"the model in {name} has changed since this run was trained; put it back, or train again")
        return Path(name)
    if name.startswith((".", "/", "~")) or name.count("/") > 1 or "\\" in name:
        raise Unavailable(f"the model folder {name} does not exist")
    folder = _snapshot(name, _pinned(name, revision))
    return folder if folder and not _lacks(folder, weights, reads) else None


def model_folder(name: str, *, weights: bool = True, reads: Reads | None = None, revision: str | None = None) -> Path:
    """The model's folder, downloaded first if need be. Without `weights`, only its sizes and how it `reads`."""
    if folder := local_folder(name, weights=weights, reads=reads, revision=revision):
        return folder
    commit = check_reachable(name, weights=weights, reads=reads, revision=revision)
    for file in DESCRIPTION:
        _fetch_if_there(name, file, commit)
    folder = _fetch(name, CONFIG, commit).parent  # last, since a folder without it does not count as cached
    for file in WEIGHTS:
        if weights and not weight_files(folder) and (path := _fetch_if_there(name, file, commit)):
            for shard in _shards(path) if path.suffix == ".json" else []:
                _fetch(name, shard, commit)
    if lacking := _lacks(folder, weights, reads):
        raise Unavailable(f"{name} lacks {lacking} on Hugging Face")
    return folder


def _fetch(name: str, file: str, commit: str | None) -> Path:
    """Files are asked for by name, since a mirror of the hub may not list them."""
    from huggingface_hub import hf_hub_download

    return Path(_asked(name, partial(hf_hub_download, full_name(name), file, revision=commit)))


def _fetch_if_there(name: str, file: str, commit: str | None) -> Path | None:
    try:
        return _fetch(name, file, commit)
    except NotOnHub:
        return None


def check_reachable(
    name: str, *, weights: bool = True, reads: Reads | None = None, revision: str | None = None
) -> str | None:
    """Raise unless the model is here or could be downloaded. Returns the commit to fetch, if that is not the newest."""
    if local_folder(name, weights=weights, reads=reads, revision=revision):
        return None
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    def commit(wanted: str | None) -> str:
        url = hf_hub_url(full_name(name), CONFIG, revision=wanted)
        return _asked(name, partial(get_hf_file_metadata, url, timeout=5)).commit_hash or ""

    revision = _pinned(name, revision)
    try:
        newest = commit(None)
    except Unavailable as error:
        if cached := _snapshot(name, revision):
            raise type(error)(
                f"the cached copy of {name} lacks {_lacks(cached, weights, reads)}, and {error}"
            ) from None
        raise
    if not revision or newest.startswith(revision):
        return None
    with suppress(NotOnHub):
        found = commit(revision)
        if found.startswith(revision):
            return found
    raise InputError(
        f"this run was made with revision {revision} of {name}, which is neither cached nor on Hugging Face any more; "
        "another revision would change its results, so train it again (--force)"
    )


def model_config(name: str) -> dict[str, Any]:
    """The model's config.json. Stores nothing."""
    if folder := local_folder(name, weights=False):
        return _read_json(folder / CONFIG)
    from huggingface_hub import get_session, hf_hub_url
    from huggingface_hub.utils import build_hf_headers

    get = partial(get_session().get, hf_hub_url(full_name(name), CONFIG), headers=build_hf_headers())
    return _asked(name, lambda: get(follow_redirects=True, timeout=10).raise_for_status().json())


def model_type(name: str, config: dict[str, Any]) -> str:
    """Early BERT checkpoints do not state theirs."""
    if "model_type" not in config and "type_vocab_size" not in config:
        raise InputError(f"the {CONFIG} of {name} has no model_type, so its kind of model is not known")
    return config.get("model_type", "bert")


def check_masked_lm(name: str) -> None:
    """Raise unless the model is of a kind that can fill in a word."""
    kind = model_type(name, model_config(name))
    if kind not in ("bert", "distilbert", "roberta"):  # spares a slow import
        from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

        if kind not in MODEL_FOR_MASKED_LM_MAPPING_NAMES:
            raise InputError(f"{name} is a {kind} model, and augment.model must be a masked language model like BERT")


def decoder_config(name: str, sizes: tuple[int | None, int | None]) -> dict[str, Any]:
    """The config.json of a model that can become a decoder. It must have these layers and this width, where given."""
    config = model_config(name)
    kind = model_type(name, config)
    if kind not in ("bert", "roberta") or config.get("hidden_act", "gelu") != "gelu":
        raise InputError(f"{name} is a {kind} model; a decoder must be a BERT or a RoBERTa, with GELU")
    own = config["num_hidden_layers"], config["hidden_size"]
    wanted = (sizes[0] or own[0], sizes[1] or own[1])
    if wanted != own:
        raise InputError(f"{name} does not have {wanted[0]} layers of width {wanted[1]}")
    return config | {"model_type": kind}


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
            if response is not None and response.headers.get("X-Error-Code") == "GatedRepo":
                advice = "accept its terms on its page there, and log in with `hf auth login`"
                raise Unavailable(f"{name} is a gated model; {advice}") from None
            if status in (401, 403, 404):
                refusal = NotOnHub if status == 404 else Unavailable
                raise refusal(f"{failed}; check the name, or give a folder") from None
            raise Unreachable(f"{failed}; try again later, or give a folder") from None
    back_off(attempt, response.headers)
    return _asked(name, call, attempt + 1)


def folder_identity(folder: Path) -> str:
    """A name that changes with the model: its revision, or for a local folder a hash of the files that are read."""
    if folder.parent.name == "snapshots":
        return folder.name[:16]
    files = [*(folder / name for name in (CONFIG, *DESCRIPTION)), *weight_files(folder)]
    return digest([(path.name, file_digest(path)) for path in sorted(files) if path.is_file()])


def _identity_in_features_3(folder: Path) -> str:
    """Up to that format, every file of a local folder counted."""
    return digest([(path.name, file_digest(path)) for path in sorted(folder.iterdir()) if path.is_file()])


# Where the official CNN10 weights are.

NAME = "Cnn10_mAP=0.380.pth"
URL = "https://zenodo.org/record/3987831/files/Cnn10_mAP%3D0.380.pth?download=1"
CHECKSUM = "md5:bfb1f1f9968938fa8ef4012b8471f5f6"


def panns_file(weights: str, *, download: bool = True) -> Path:
    """`official` is downloaded once into the cache. Anything else is a path, which must exist."""
    if weights != "official":
        if not Path(weights).is_file():
            raise Unavailable(f"the PANNs weights {weights} do not exist")
        return Path(weights)
    try:
        return fetch(URL, cache_folder() / NAME, checksum=CHECKSUM) if download else cache_folder() / NAME
    except Unavailable as error:
        raise Unavailable(f"{error}. Or get {NAME} yourself, and give its path as audio.features.weights") from None
