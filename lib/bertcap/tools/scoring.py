"""`bertcap.score`: one system's scores."""

import warnings
from collections.abc import Iterable, Sequence

from bertcap.metrics.catalogue import WITHOUT_JAVA
from bertcap.metrics.scores import Scorer, Scores
from bertcap.tools.systems import Given, Naming, as_table, joined


def score(
    candidates: Given,
    references: Given,
    *,
    metrics: Iterable[str] = WITHOUT_JAVA,
    tokenizer: str = "bertcap",
    documents: Iterable[Sequence[str]] | None = None,
    subset: bool = False,
    columns: Naming = None,
    prediction_columns: Naming = None,
) -> Scores:
    """Score `{id: caption}` against `{id: [reference, ...]}`, as the COCO scorer would.

    Either side may also be a caption file, a table from `read_captions`, or a list of COCO results; the candidates
    also a run's folder. Every item of the references needs a candidate, unless `subset` is true.
    `columns` and `prediction_columns` name the columns of the two files, as in `read_captions`.
    `tokenizer` is `bertcap`, `ptb` (the official one, in Java) or `auto` (`ptb` where Java is there).
    `documents` are the references of further items, which count towards CIDEr's document frequencies;
    with them even a single item can be scored.
    """
    predictions = as_table(candidates, prediction_columns, predicted=True)
    found, truth = joined(predictions, as_table(references, columns), subset)
    scorer = Scorer(truth, metrics=metrics, tokenizer=tokenizer, documents=documents)
    if scorer.weightless:
        warnings.warn(scorer.weightless, stacklevel=2)
    return scorer.score([found])[0]
