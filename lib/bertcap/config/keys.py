"""The settings as they count towards a stage's key, which must stay the same from release to release."""

from pathlib import PurePath
from typing import Any

from bertcap.config.settings import AudioFeatures, Settings, Train

# Stored keys count these even at their defaults. Add none: any other counts only where it is not at its
# default, so that a new setting leaves every earlier key as it was.
ALWAYS = {
    "Data": "layout folder captions items held_out seconds seed",
    "ImageFeatures": "backbone pixels grid regions",
    "AudioFeatures": "weights frozen channels hop seconds pad tagging_epochs",
    "Augment": "method p d q selection draw top_k model thesaurus engine keep_original",
    "M2Size": ("width heads architecture feed_forward encoder_layers decoder_layers memory_slots dropout positions "),
    "AoANetSize": "width heads architecture encoder_layers dropout",
    "XLANSize": "width heads architecture encoder_layers dropout",
    "BertSize": "architecture checkpoint pretrained layers width tokenizer dropout",
    "Train": (
        "train_fraction shuffle_inputs min_count max_words max_regions epochs patience batch_items captions_per_item "
        "lr schedule warmup_updates warmup_epochs decay decay_every betas epsilon weight_decay clip_norm clip_value "
        "label_smoothing sampling_increase sampling_start sampling_every sampling_max scst_epochs scst_batch_items "
        "scst_samples scst_lr scst_baseline scst_references scst_end_token scst_keep_moments scst_clip_value "
        "scst_decay scst_decay_patience beams beam_style max_length forbid_unknown collapse_repeats select_on "
        "precision "
    ),
    "Evaluate": "metrics tokenizer",
}
# These have other defaults now. Stored keys leave them out where they have these values, and count any other.
UNCOUNTED = {"vocabulary": "all", "copies_add_updates": True}
PATHS = (
    "backbone",
    "weights",
    "model",
    "thesaurus",
    "checkpoint",
    "tokenizer",
    "file",
    "function",
    "loss",
    "architecture",
    "init",
    "trunk",
)  # may be local
IN_DATA = ("folder", "captions", "regions", "vectors")
NEARBY = "nearby"  # a local backbone's path from its features' folder, by which a moved project finds it
DESCRIPTIVE = {"name", "note", "redistribute"}  # these change the report alone


def keyed(settings: Settings) -> dict[str, Any]:
    always = ALWAYS.get(type(settings).__name__, "").split()
    counted = settings.model_dump(mode="json", include={"architecture", *always, *settings.changed()} - DESCRIPTIVE)
    if isinstance(settings, AudioFeatures) and settings.vectors:  # no clip is cut; stored keys have this value there
        counted["seconds"] = 10.0
    if isinstance(settings, Train):
        for name, value in UNCOUNTED.items():
            counted[name] = getattr(settings, name)
            if counted[name] == value or (name == "copies_add_updates" and settings.updates):
                del counted[name]
    return counted


def without_paths(value: Any) -> Any:
    """Settings, or any JSON that holds some, with each absolute path cut to its last name."""
    if isinstance(value, list):
        return [without_paths(entry) if isinstance(entry, dict) else entry for entry in value]
    if not isinstance(value, dict):
        return value

    own_model = ".py:" in str(value.get("architecture"))  # any of whose keys may name a file

    def is_path(key: str, entry: Any) -> bool:
        may_be = key.rpartition(".")[2] in PATHS + IN_DATA or own_model
        return may_be and isinstance(entry, str) and PurePath(entry).is_absolute()

    return {
        key: PurePath(entry).name if is_path(key, entry) else without_paths(entry)
        for key, entry in value.items()
        if key != NEARBY
    }
