"""From a name and sizes to a captioner."""

from typing import Any

from bertcap.config.keys import keyed, without_paths
from bertcap.config.models import MODELS, BertSize, Size, size_from
from bertcap.errors import InputError
from bertcap.models.bert_decoder import BertCaptioner, BertShape
from bertcap.models.bert_weights import bert_shape, keep_offset, load_pretrained
from bertcap.models.cnn10 import CNN10
from bertcap.models.interface import Captioner
from bertcap.system.storage import digest


def build_model(name: str, *, vocab_size: int | None = None, feature_size: int = 2048, **sizes: Any) -> Captioner:
    """A new captioner, at its paper's size unless `sizes` say otherwise (`width=128, heads=4`, ...).

    `name` is `m2`, `aoanet` or `xlan`, which need `vocab_size`, or a decoder such as `bert_tiny`, which brings
    its own vocabulary and, unless `pretrained=False`, its weights.
    """
    if name not in MODELS:
        raise InputError(f"there is no model {name!r}; there are {', '.join(MODELS)}")
    size = size_from(MODELS[name].values | sizes)
    if isinstance(size, BertSize):
        model = new_captioner(size, 0, feature_size)
        if vocab_size not in (None, own := bert_shape(size).vocab_size):
            raise InputError(f"{name} has its own vocabulary of {own:,}; leave vocab_size out")
        return model
    if not vocab_size or vocab_size < 1 or feature_size < 1:
        raise InputError(f"{name} needs a positive vocab_size and feature_size")
    return new_captioner(size, vocab_size, feature_size)


def new_captioner(
    size: Size,
    vocab_size: int,
    feature_size: int,
    *,
    max_length: int = 54,
    trunk: CNN10 | None = None,
    shape: BertShape | None = None,
) -> Captioner:
    """With `shape`, a BERT decoder is built bare, to receive trained weights; its checkpoint is not needed."""
    model: Captioner
    if isinstance(size, BertSize):
        model = bert = BertCaptioner(shape or bert_shape(size), feature_size, trunk)
        if size.pretrained and shape is None:
            load_pretrained(bert.decoder, size.checkpoint)
            if size.keep_offset:
                keep_offset(bert.decoder)
    else:
        model = size.build(vocab_size, feature_size, max_length)
    model.origin = digest(without_paths(keyed(size)))
    return model
