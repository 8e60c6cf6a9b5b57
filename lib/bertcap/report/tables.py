"""The papers' tables, filled with this study's scores, and the tables that the papers lack."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import pandas as pd

from bertcap.analysis.arms import PAPER_AUGMENTATION, Arm
from bertcap.analysis.results import Results
from bertcap.errors import by_reason
from bertcap.metrics.style import STYLE_MEASURES
from bertcap.report.formats import Table, without_empty_columns
from bertcap.report.published import PAPERS, published
from bertcap.system.storage import CNN10_SOURCES

COLUMNS = {  # the main one, and then the others in each paper's order
    "image": ["CIDEr", "BLEU-4", "METEOR", "ROUGE-L", "SPICE"],
    "audio": ["CIDEr", "BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "ROUGE-L", "METEOR", "SPICE", "SPIDEr"],
}
PAPERS_DATA = {"image": "coco", "audio": "audiocaps"}
ENCODERS = {"labels": "AudioSet's labels", "vggish": "VGGish", "vectors": "ready vectors"}


def cell(values: pd.Series, decimals: int = 1) -> str:
    """The mean over seeds, and their standard deviation in brackets."""
    if values.isna().any():
        return "n/a"
    return f"{values.mean():,.{decimals}f}" + (f" ({values.std():.{decimals}f})" if len(values) > 1 else "")


def score_table(
    results: Results,
    name: str,
    title: str,
    rows: Sequence[tuple[str, Arm]],
    beside: str | None = None,
    phase: str | None = None,
) -> Table | None:
    """Test scores of some arms, above the rows of the paper's table `beside` if the data is the paper's.

    None if nothing was scored.
    """
    if not rows or not any(arm.runs for arm in results.arms(rows[0][1].modality)):
        return None
    modality, arms = rows[0][1].modality, [arm for _, arm in rows]
    beside = beside if _on_papers_data(results, modality) else None
    asked = {metric for arm in results.arms(modality) for found in arm.phases() for metric in found["corpus"]}
    metrics = [metric for metric in COLUMNS[modality] if metric in asked]
    cells: list[dict[str, Any]] = []
    values: list[dict[str, Any]] = []
    for label, arm in rows:
        scores = arm.scores(phase)
        head = {"": label, "source": "ours", "seeds": len(scores)}
        cells.append(head | {m: cell(scores[m]) if len(scores) else "not run" for m in metrics})
        values.append(
            head
            | {
                f"{m}{end}": scores[m].agg(how)
                for m in metrics
                if len(scores)
                for end, how in (("", "mean"), (" sd", "std"))
            }
        )
    notes = _notes(results, arms, phase)
    if (point := arms[0].qualifier) and all(arm.qualifier == point and point not in label for label, arm in rows):
        notes.insert(0, f"These are the variants with {point}.")
    for row in published(modality, beside).to_dict("records") if beside else []:
        head = {"": row["row"], "source": "published", "seeds": ""}
        cells.append(head | {m: row[m] for m in metrics})
        parts = {m: [float(number.strip("()")) for number in row[m].split()] for m in metrics}
        values.append(
            head | {m + end: v for m, numbers in parts.items() for end, v in zip(("", " sd"), numbers, strict=False)}
        )
    if beside:
        notes.append(f"Published: Table {beside} of {PAPERS[modality]}. Compare differences between rows, not levels.")
    numbers = (
        pd.DataFrame(values).rename(columns={"": "row"}).assign(study=results.name, data=results.data_name(modality))
    )
    numbers.loc[numbers["source"] == "published", ["study", "data"]] = "", PAPERS[modality]
    shown = pd.DataFrame(cells)[["", *metrics, "seeds", *["source"] * bool(beside)]]
    subjects = () if beside else tuple((modality, arm.name, phase) for arm in arms)
    return Table(name, f"{title}: {results.source(modality, arms)}", shown, notes, 1, numbers, subjects)


def _on_papers_data(results: Results, modality: str) -> bool:
    return modality in results.parts and results.parts[modality]["data"]["layout"] == PAPERS_DATA[modality]


def _notes(results: Results, arms: list[Arm], phase: str | None) -> list[str]:
    part, ran = results.parts[arms[0].modality], [arm for arm in arms if arm.runs]
    selected = " or ".join(sorted({arm.train["select_on"] for arm in arms}))
    spread = "; means over seeds, standard deviation in brackets" if any(len(arm.runs) > 1 for arm in ran) else ""
    two_phases = any(arm.phases("scst") for arm in ran)
    among = (
        "" if not two_phases else " within cross-entropy training" if phase else " within the last phase of training"
    )
    notes = [f"Test scores × 100 of the checkpoint with the best validation {selected}{among}{spread}."]
    if not phase and two_phases:
        without = " / ".join(arm.title() for arm in ran if not arm.phases("scst"))
        notes.append("The scores follow self-critical training" + (f", except for {without}." if without else "."))
    if part["data"]["layout"] in ("scenes", "soundscapes"):
        notes.append("The captions are composed from templates, not written by people.")
    if part["features"]["source"] == "labels":
        notes.append(
            "The models read each clip's AudioSet labels, and no audio. That is a perfect tagger for an encoder, so "
            "the scores are not comparable in level with those of systems that listen."
        )
    if borrowed := part["features"].get("settings", {}).get("trunk"):
        notes.append(f"CNN10 was taken from {PurePath(borrowed).name}.")
    elif part["features"]["source"] == "tagging":
        notes.append(
            "CNN10 was pre-trained on tagging this study's training sounds; it does not have the PANNs weights."
        )
    absent = {metric: why for arm in ran for found in arm.phases() for metric, why in found["unavailable"].items()}
    notes += [f"{metrics} n/a: {why}." for metrics, why in by_reason(absent).items()]
    if lost := sum(row["missing"] + row["unreadable"] for row in part["audit"]["counts"].values()):
        notes.append(f"{lost:,} items were left out as missing or unreadable; notebooks/01_prepare lists them.")
    if twins := sum(row.get("duplicate", 0) for row in part["audit"]["counts"].values()):
        notes.append(f"{twins:,} items were left out as copies of held-out ones.")
    if leaks := part["audit"].get("duplicates_across_splits"):  # in audit format 1, they stayed
        notes.append(f"{leaks:,} files stand in more than one split, which flatters the scores.")
    if mute := [arm.title() for arm in ran if arm.mean("length") < 2]:
        notes.append(f"Nearly empty captions, usually from too few updates: {' / '.join(mute)}.")
    if any(len(arm.runs) < len(arm.seeds) and not arm.not_run for arm in arms):
        notes.append("Not all of the planned seeds have run yet.")
    return notes + [f"{arm.title()} was not run: {arm.not_run}." for arm in arms if arm.not_run]


def main_arms(results: Results, modality: str) -> list[Arm]:
    """The arms that differ from the study's first only in their captions."""
    arms = results.peers(modality, lambda arm: arm.method != "none")
    return [arm for arm in arms if arm.has_model_of(arms[0])]


def image_models(results: Results, *, with_bert: bool = True) -> list[Arm]:
    """The arms that compare the models: each without augmentation, and with the paper's."""

    def wanted(arm: Arm) -> bool:
        return (with_bert or not arm.is_bert) and (arm.method == "none" or arm.recipe == PAPER_AUGMENTATION)

    models = [arm.model for arm in results.arms("image") if wanted(arm)]
    return list(filter(wanted, results.peers("image", lambda arm: wanted(arm) and arm.model != models[0])))


def table_1(results: Results) -> Table | None:
    arms = main_arms(results, "image")
    title = f"Table 1. Augmentation, with {arms[0].model_name}" if arms else ""
    return score_table(results, "image_table1", title, [(arm.title(model=False), arm) for arm in arms], "1")


def table_2(results: Results) -> Table | None:
    arms = image_models(results, with_bert=False)
    rows = [(arm.title(), arm) for arm in arms] if len({arm.model for arm in arms}) > 1 else []
    return score_table(results, "image_table2", "Table 2. The three image models", rows, "2")


def decoders(results: Results, pretrained: bool | None = None) -> list[Arm]:
    def wanted(arm: Arm) -> bool:
        return arm.is_bert and arm.method == "none" and pretrained in (None, arm.size["pretrained"])

    return list(filter(wanted, results.peers("audio", wanted)))


def _decoder_rows(results: Results, arms: list[Arm]) -> list[tuple[str, Arm]]:
    if not arms:
        return []
    about = results.parts["audio"]["features"]
    encoder = ENCODERS.get(about["source"]) or PurePath(about["settings"].get("backbone") or "CNN10").name
    return [(arm.label or f"{encoder} + {arm.model_name}", arm) for arm in arms]


def table_i(results: Results) -> Table | None:
    rows = {}
    for arm in decoders(results):
        if arm.runs:
            model = arm.first["model"]
            sizes = [model["shape"][key] for key in ("layers", "heads", "width", "vocab_size")]
            name = arm.model_name.removesuffix(", random")
            rows[name] = [name, *sizes, model["decoder_parameters"], model["parameters"]]
    if not rows:
        return None
    columns = ["decoder", "layers", "heads", "width", "vocabulary", "decoder parameters", "all trained parameters"]
    values = pd.DataFrame(rows.values(), columns=columns)
    cells = values.map(lambda value: value if isinstance(value, str) else f"{value:,}")
    title = f"Table I. The decoders: {results.source('audio', decoders(results))}"
    has_cnn10 = results.parts["audio"]["features"]["source"] in CNN10_SOURCES
    note = "Read from the trained models." + " A frozen CNN10 is not counted." * has_cnn10
    return Table("audio_table1", title, cells, [note], 1, values)


def table_ii(results: Results) -> Table | None:
    return score_table(
        results, "audio_table2", "Table II. Pre-trained decoders", _decoder_rows(results, decoders(results, True)), "II"
    )


def table_iii(results: Results) -> Table | None:
    title = "Table III. Beside a system that is given AudioSet tags, and beside people"
    rows = _decoder_rows(results, decoders(results, True)) if _on_papers_data(results, "audio") else []
    return score_table(results, "audio_table3", title, rows, "III")


def _twins(arm: Arm, candidates: list[Arm]) -> list[Arm]:
    """Those that were trained as it was, if there are any."""
    return [other for other in candidates if other.train == arm.train] or candidates


def table_iv(results: Results) -> Table | None:
    randoms, arms = decoders(results, False), list[Arm]()
    loaded = [arm for arm in results.peers("audio", lambda arm: arm in randoms) if arm.size.get("pretrained")]
    for random in randoms:
        arms += [*_twins(random, [arm for arm in loaded if (arm.model, arm.method) == (random.model, "none")]), random]
    rows = _decoder_rows(results, list(dict.fromkeys(arms)))
    return score_table(results, "audio_table4", "Table IV. Pre-trained against random decoders", rows, "IV")


def audio_augmentation_arms(results: Results) -> list[Arm]:
    """The augmented arms, each after its unaugmented twin."""
    peers, arms = results.peers("audio", lambda arm: arm.method != "none"), list[Arm]()
    for augmented in (arm for arm in peers if arm.method != "none"):
        plain = [arm for arm in peers if arm.method == "none" and arm.has_model_of(augmented)]
        arms += [*_twins(augmented, plain), augmented]
    return list(dict.fromkeys(arms))


def augmented_audio(results: Results) -> Table | None:
    rows = [(arm.title(), arm) for arm in audio_augmentation_arms(results)]
    return score_table(results, "audio_augmented", "Augmented captions for sounds", rows)


def bert_on_images(results: Results) -> Table | None:
    arms = [arm for arm in results.peers("image", lambda arm: arm.is_bert) if arm.is_bert or arm.method == "none"]
    rows = [(arm.title(), arm) for arm in arms] if any(arm.is_bert for arm in arms) else []
    return score_table(results, "image_bert_decoder", "A BERT decoder for pictures", rows)


def every_arm(results: Results, modality: str) -> Table | None:
    return score_table(
        results,
        f"{modality}_all",
        f"Every variant for {'photos' if modality == 'image' else 'sounds'}",
        [(a.title(), a) for a in results.arms(modality)],
    )


def before_self_critical(results: Results, modality: str) -> Table | None:
    rows = [(arm.title(), arm) for arm in results.arms(modality) if arm.phases("scst")]
    return score_table(results, f"{modality}_cross_entropy", "Before self-critical training", rows, phase="xe")


def caption_style(results: Results, modality: str) -> Table | None:
    """What CIDEr alone can hide, and what each arm cost in updates."""
    rows = [
        {
            "": arm.title(),
            **{
                name: cell(arm.scores()[name], 0 if name == "vocabulary used" else 1)
                for name in ("CIDEr", *STYLE_MEASURES)
            },
            "updates": f"{arm.history.groupby('seed')['updates'].max().mean():,.0f}",
            "words changed %": f"{100 * rate:.1f}"
            if arm.edits and (rate := arm.edits["edit_rate"]) is not None
            else "",
            **({"test loss": cell(losses, 2)} if len(losses := arm.losses()) else {}),
        }
        for arm in results.arms(modality)
        if arm.runs
    ]
    if not rows:
        return None
    values = pd.DataFrame(rows).fillna("")
    cells, note = without_empty_columns(values), "A bad ending is a last word such as 'a' or 'with'."
    if "words changed %" in cells:
        note += " Words changed: in the first seed's copies."
    if "test loss" in cells:
        note += " The loss per token depends on the vocabulary, and on how often an arm met the unknown token."
    return Table(f"{modality}_style", f"The captions themselves: {results.source(modality)}", cells, [note], 1, values)
