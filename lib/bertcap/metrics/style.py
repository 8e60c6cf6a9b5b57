"""What the captions are like, apart from how they score."""

from collections.abc import Sequence

from bertcap.metrics.ngrams import Tokens

# A caption that stops on one of these was cut off: "a man standing next to a".
BAD_ENDINGS = frozenset(
    "a an the and or of with in on at to for from by into his her its their is are while as then".split()
)
STYLE_MEASURES = ("length", "distinct captions %", "vocabulary used", "bad endings %")


def describe(captions: Sequence[Tokens]) -> dict[str, float]:
    values = [
        sum(map(len, captions)) / len(captions),
        100 * len(set(map(tuple, captions))) / len(captions),
        len({word for tokens in captions for word in tokens}),
        100 * sum(bool(tokens) and tokens[-1] in BAD_ENDINGS for tokens in captions) / len(captions),
    ]
    return dict(zip(STYLE_MEASURES, values, strict=True))
