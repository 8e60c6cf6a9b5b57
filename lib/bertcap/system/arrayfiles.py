"""Named NumPy arrays with notes, as a safetensors file that says which format it is in."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from bertcap.errors import InputError
from bertcap.system.formats import FORMATS, check_format
from bertcap.system.storage import replacing


def save_arrays(path: Path, kind: str, arrays: dict[str, np.ndarray], **notes: Any) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(save(arrays, {"bertcap": json.dumps({"format": FORMATS[kind], "notes": notes})}))


def load_arrays(path: Path, kind: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        with safe_open(path, "np") as file:
            header = json.loads(file.metadata()["bertcap"])
            check_format(header["format"], kind, path)
            return {name: file.get_tensor(name) for name in file.offset_keys()}, header["notes"]
    except (FileNotFoundError, SafetensorError, KeyError, TypeError) as error:
        raise InputError(f"{path} is missing or damaged ({error}); run the study again to rebuild it") from None
