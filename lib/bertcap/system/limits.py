"""Input past these limits is refused. Each lies well above real use."""

from bertcap.errors import InputError

CAPTION_CHARACTERS = 20_000  # a language model's description of a picture can have 3,000
CAPTION_TOKENS = 500  # of a caption that is learnt; BERT has 512 positions
NAME_CHARACTERS = 1_000  # of an id or a file name
IMAGE_PIXELS = 150_000_000
CLIP_SECONDS = 600
RUNS_IN_STUDY = 1_000
STUDY_FILE_BYTES = 1_000_000
YAML_VALUES = 1_000_000  # with every alias written out
TABLE_BYTES, TABLE_LINES = 300_000_000, 2_000_000  # COCO has 617,000 captions, in a file of 145 MB
FEWEST_ITEMS = {"train": 1, "val": 2, "test": 2}  # CIDEr needs two
FEWEST_SEEDS = 3  # for an interval


def check_caption(caption: object, where: str) -> str:
    if not isinstance(caption, str):
        raise InputError(f"{where}: a caption must be text, not {type(caption).__name__} ({caption!r:.60})")
    if len(caption) > CAPTION_CHARACTERS:
        raise InputError(
            f"{where}: a caption of {len(caption):,} characters is past the limit of {CAPTION_CHARACTERS:,}"
        )
    return caption
