"""Where the official CNN10 weights are. Imports no torch, so the runner can ask before any kernel starts."""

from pathlib import Path

from bertcap.errors import Unavailable
from bertcap.system.download import fetch
from bertcap.system.storage import cache_folder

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
