"""The papers' own numbers, which are data under params/published/."""

import pandas as pd

from bertcap.config.locations import HOME

PAPERS = {
    "image": "Atliha and Šešok 2020 (COCO, Karpathy test split; single runs)",
    "audio": "Liu et al. 2022 (AudioCaps test split; their own rows are means of three runs, spread in brackets)",
}


def published(modality: str, table: str) -> pd.DataFrame:
    """One of a paper's tables, as printed there: its rows' names, then a column of text per metric."""
    rows = pd.read_csv(HOME / f"params/published/{modality}.csv", dtype=str)
    return rows[rows["table"] == table].drop(columns="table").reset_index(drop=True)
