"""The models that a study can name, and how their own authors trained them."""

from typing import Any


def _compact(layers: int, width: int) -> dict[str, Any]:
    checkpoint = f"google/bert_uncased_L-{layers}_H-{width}_A-{width // 64}"
    # The whole family shares one vocabulary, so a random member needs no checkpoint of its own.
    tokenizer = "google/bert_uncased_L-2_H-128_A-2"
    return {"architecture": "bert", "checkpoint": checkpoint, "layers": layers, "width": width, "tokenizer": tokenizer}


MODELS: dict[str, dict[str, Any]] = {
    "m2": {"architecture": "m2"},
    "aoanet": {"architecture": "aoanet"},
    "xlan": {"architecture": "xlan"},
    "bert_tiny": _compact(2, 128),
    "bert_mini": _compact(4, 256),
    "bert_medium": _compact(6, 512),  # as the audio paper's Table I has it
    "bert_medium_8": _compact(8, 512),  # the model that Google calls BERT-Medium
    "bert_base": {"architecture": "bert", "checkpoint": "google-bert/bert-base-uncased"},
    "roberta_base": {"architecture": "bert", "checkpoint": "FacebookAI/roberta-base"},
}

LABELS = {
    "m2": "M2",
    "aoanet": "AoANet",
    "xlan": "X-LAN",
    "bert_tiny": "BERT_tiny",
    "bert_mini": "BERT_mini",
    "bert_medium": "BERT_medium",
    "bert_medium_8": "BERT_medium (8 layers)",
    "bert_base": "BERT_base",
    "roberta_base": "RoBERTa_base",
}

# Overrides of settings.Train, by architecture. For the Noam schedule, lr is the peak (width × warm-up)^-½.
TRAINING: dict[str, dict[str, Any]] = {
    "m2": {
        "epochs": 100,
        "patience": 5,
        "schedule": "noam",
        "lr": (512 * 10_000) ** -0.5,
        "betas": (0.9, 0.98),
        "scst_epochs": 100,
        "collapse_repeats": True,
    },
    "aoanet": {
        "epochs": 25,
        "lr": 2e-4,
        "decay": 0.8,
        "decay_every": 3,
        "clip_value": 0.1,
        "label_smoothing": 0.2,
        "sampling_increase": 0.05,
        "scst_epochs": 15,
        "scst_lr": 2e-5,
        "scst_baseline": "greedy",
        "scst_keep_moments": True,
        "scst_clip_value": 0.1,
        "scst_decay": 0.5,
        "scst_decay_patience": 1,  # the authors wait 9,000 updates, which is under one epoch of COCO
        "beams": (2,),
        "beam_style": "pool",
        "forbid_unknown": True,
    },
    "xlan": {
        "epochs": 70,
        "batch_items": 40,
        "schedule": "noam",
        "lr": (1024 * 10_000) ** -0.5,
        "betas": (0.9, 0.98),
        "epsilon": 1e-9,
        "clip_norm": 0.5,
        "sampling_increase": 0.05,
        "sampling_start": 7,
        "scst_epochs": 35,
        "scst_batch_items": 20,
        "scst_lr": 1e-5,
        "scst_baseline": "greedy",
        "scst_clip_value": 0.1,
        "scst_decay": 0.8,
        "beams": (3,),
        "beam_style": "pool",
        "forbid_unknown": True,
    },
    "bert": {
        "epochs": 30,
        "batch_items": 32,
        "warmup_epochs": 5,
        "decay": 0.1,
        "decay_every": 10,
        "weight_decay": 1e-6,
        "clip_norm": 2.0,
        "beams": (3,),
        "beam_style": "normalised",
    },
}
# The authors' decoding steps, for a study that cuts its captions with max_words and gives no max_length.
STEPS = {"m2": 20, "aoanet": 20, "xlan": 17, "bert": 50}
# On top of the architecture's.
MODEL_TRAINING: dict[str, dict[str, Any]] = {"bert_base": {"lr": 5e-5}, "roberta_base": {"lr": 5e-5}}
