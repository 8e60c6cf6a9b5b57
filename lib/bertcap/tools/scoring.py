"""`bertcap.score`: one system's scores."""

import warnings
from collections.abc import Iterable, Sequence

from bertcap.metrics.scores import WITHOUT_JAVA, Scorer, Scores
from bertcap.tools.systems import Given, as_candidates, joined


def score(
    candidates: Given,
    references: Given,
    *,
    metrics: Iterable[str] = WITHOUT_JAVA,
    tokenizer: str = "bertcap",
    documents: Iterable[Sequence[str]] | None = None,
    subset: bool = False,
) -> Scores:
    """Score `{id: caption}` against `{id: [reference, ...]}`, as the COCO scorer would.

    Either side may also be a caption file, a table from `read_captions`, or a list of COCO results; the candidates
    also a run's folder. Every item of the references needs a candidate, unless `subset` is true.
    `tokenizer` is `bertcap`, `ptb` (the official one, in Java) or `auto` (`ptb` where Java is there).
    `documents` are the references of further items, which count towards CIDEr's document frequencies;
    with them even a single item can be scored.
    """
    found, truth = joined(as_candidates(candidates), references, subset)
    scorer = Scorer(truth, metrics=metrics, tokenizer=tokenizer, documents=documents)
    if scorer.weightless:
        warnings.warn(scorer.weightless, stacklevel=2)
    return scorer.score([found])[0]
