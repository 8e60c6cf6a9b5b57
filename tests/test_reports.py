"""What a reader sees: a report's opening, its tables and its curves."""

import re
import shutil
import subprocess
import unicodedata

import mistune
import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from bertcap.analysis.claims import judge
from bertcap.analysis.results import Results
from bertcap.config.locations import HOME
from bertcap.report import answer, curves, departures, style, tables, tuning, verdicts
from bertcap.report.formats import Table
from bertcap.report.markup import markdown_text
from bertcap.report.writer import Writer
from bertcap.study import starter


@pytest.fixture(scope="module")
def flickr8k():
    return Results(HOME / "results/flickr8k")


def test_the_opening_says_that_bert_lost_and_by_how_much(flickr8k):
    title, scope, main, *rest = (block.plain for block in answer.opening(flickr8k, judge(flickr8k)).blocks)
    means = flickr8k.score_rows().groupby("arm")["CIDEr"].mean()
    assert (title, "Flickr8k" in scope, "Flickr8k" in " ".join([main, *rest])) == (flickr8k.title, True, False)
    assert main.startswith("BERT augmentation beats no augmentation? This study points the other way.")
    assert f"rewritten by BERT scored {means['none'] - means['bert']:.1f} points lower" in main
    early = flickr8k.score_rows(every_phase=True).query("phase == 'xe'").groupby("arm")["CIDEr"].mean()
    assert rest[-1].startswith("The main caveat.")
    assert f"Before that phase, the score was {early['bert'] - early['none']:.1f} points higher" in rest[-1]


def test_the_opening_says_when_the_other_decoding_disagrees_and_which_variants_have_run():
    study = Results(HOME / "results/audiocaps_labels")
    for arm in study.all_arms:
        arm.runs = arm.runs if arm.name.endswith("@2000") else {}
    blocks = [block.plain for block in answer.opening(study, judge(study)).blocks]
    assert "trained on 2,000 or 10,000 clips and tested on 975 clips, where the 4 that have run score" in blocks[2]
    beam = {
        arm.name: np.mean([run["other_decoding"]["items"]["CIDEr"] for run in arm.runs.values()])
        for arm in study.all_arms
        if arm.runs
    }
    (point,) = (text for text in blocks if text.startswith("It depends on how captions are decoded"))
    assert "BERT augmentation beats no augmentation" in point
    assert f"beam search, the score is {beam['bert_words@2000'] - beam['pretrained@2000']:.1f} points higher" in point


def test_no_effect_comes_with_a_warning_if_the_input_is_worth_less_than_the_margin():
    study = Results(HOME / "results/musiccaps")
    means = study.score_rows().groupby("arm")["CIDEr"].mean()
    worth = f"+{means['pretrained'] - means['shuffled']:.1f}"
    assert f"by just {worth}, which is less than the margin of 2.5" in answer.caveat(study, judge(study))
    (control,) = (arm for arm in study.all_arms if arm.name == "shuffled")
    control.runs = {}
    assert "input" not in answer.caveat(study, judge(study))


def test_a_gain_over_a_random_start_is_also_given_over_a_better_model_that_is_not_pretrained():
    study = Results(HOME / "results/flickr8k_fair")
    shared = study.score_rows().query("seed < 12").groupby("arm")["CIDEr"].mean()
    gain = shared["pretrained@2000,1"] - shared["none@2000,1"]
    caveat = answer.caveat(study, judge(study))
    assert "(2,000 items, 1 caption each)” has a weak baseline. M2 is not pre-trained either" in caveat
    assert f"pre-trained BERT_tiny scored {gain:.1f} points higher" in caveat
    for arm in study.all_arms:
        arm.runs = {} if arm.base == "none" else arm.runs  # those with copies or a second caption are no rivals
    assert "weak baseline" not in answer.caveat(study, judge(study))


def test_notes_say_which_seeds_and_which_checkpoint(flickr8k):
    assert any(
        n.startswith("For 3, 4a, 4b, 5, only the seeds") for n in verdicts.table(flickr8k, judge(flickr8k)).notes
    )
    assert "within the last phase of training" in tables.table_1(flickr8k).notes[0]


def test_published_levels_stand_only_beside_the_same_data():
    esc10 = Results(HOME / "results/esc10")
    assert (tables.table_iii(esc10), set(tables.table_ii(esc10).values["source"])) == (None, {"ours"})
    esc10.parts["audio"]["data"]["layout"] = "audiocaps"
    shown = tables.table_iii(esc10).cells
    assert (list(shown)[:2], shown["source"].iloc[-1]) == (["", "CIDEr"], "published")


def test_a_curve_is_the_mean_over_seeds_within_their_range(flickr8k):
    axes = curves.by_method(flickr8k).axes[0]
    runs = flickr8k.arms("image")[0].runs.values()
    by_seed = np.array([[row["CIDEr"] for row in run["history"]] for run in runs])
    line, start_of_scst = axes.lines[:2]
    np.testing.assert_allclose(line.get_xydata(), np.column_stack([np.arange(1, 10), by_seed.mean(0)]))
    assert start_of_scst.get_xdata().tolist() == [8]
    band = axes.collections[0].get_paths()[0].vertices
    assert (band[:, 1].min(), band[:, 1].max()) == (by_seed.min(), by_seed.max())


@given(st.text("#-+*=>1.) _`[]|<&a", min_size=1).filter(str.strip))
def test_any_text_is_one_plain_paragraph_in_markdown(text):
    (paragraph,) = (block for block in mistune.create_markdown(renderer=None)(markdown_text(text)))
    assert (paragraph["type"], {part["type"] for part in paragraph["children"]}) == ("paragraph", {"text"})


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_every_table_compiles_fits_the_page_and_has_a_label(tmp_path):
    letters = "".join(chr(n) for n in range(32, 0x180) if unicodedata.category(chr(n))[0] != "C")
    odd = pd.DataFrame({"[a]": [letters[n : n + 20] for n in range(0, len(letters), 20)], "*": "汉 ≤ ± 🐕"})
    saved = [path.read_text(encoding="utf-8") for path in sorted(HOME.glob("results/*/tables/*.tex"))]
    every = [*saved, Table("odd", "Table 1. 50% of $x_1$", odd, ["#1 & {2}"]).latex("my study")]
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(preamble + r"\clearpage".join(every) + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert (ended.returncode, re.findall(r"(?m)^! .*|Overfull .hbox.*", ended.stdout)) == (0, [])
    assert len(set(re.findall(r"newlabel{tab:(.*?)}", (tmp_path / "paper.aux").read_text()))) == len(every) > 10
    assert not any(r"\caption{Table " in table for table in every)


def test_the_report_notebook_obeys_a_studys_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert starter.results(None, "flickr8k")[0] == HOME / "results/flickr8k"
    with pytest.raises(ValueError, match="holds no results"):
        starter.results(None, "absent")


def test_the_citation_file_has_the_keys_that_its_format_requires():
    citation = yaml.safe_load((HOME / "CITATION.cff").read_text(encoding="utf-8"))
    assert citation.keys() >= {"cff-version", "message", "title", "authors"}
    assert [paper.keys() >= {"type", "title", "authors"} for paper in citation["references"]] == [True, True]


def test_a_study_of_one_captioner_opens_with_its_score_and_asks_for_no_claims():
    study = Results(HOME / "results/esc10_captioner")
    _, scope, caveat = (block.plain for block in answer.opening(study, judge(study)).blocks)
    assert scope.startswith("This study trains one captioner")
    assert f"it scores {study.score_rows()['CIDEr'].mean():.0f}." in scope
    assert caveat.startswith("The main caveat.")


def test_the_papers_tables_show_the_largest_point_that_has_runs_and_name_it():
    study = Results(HOME / "results/audiocaps_labels")
    largest = max(study.training_size(arm)[0] for arm in study.all_arms if arm.runs)
    table = tables.table_iv(study)
    assert table.notes[0] == f"These are the variants with {largest:,} items."
    assert table.values["seeds"].min() > 0


def test_a_table_whose_variants_ran_only_on_less_data_shows_them_there():
    study = Results(HOME / "results/audiocaps_labels")
    names = [arm.name for arm in tables.audio_augmentation_arms(study)]
    assert names == ["pretrained@2000", "bert_words@2000", "random_words@2000"]
    assert tables.table_iv(study).notes[0] == "These are the variants with 10,000 items."
    study.all_arms = [arm for arm in study.all_arms if arm.base != "random" or arm.name == "random@2000"]
    assert [name for _, name, _ in tables.table_iv(study).subjects] == ["pretrained@2000", "random@2000"]


@pytest.mark.parametrize(
    ("table", "dropped"),
    [(tables.table_1, {"bert", "random_words", "synonyms"}), (tables.bert_on_images, {"pretrained", "random"})],
)
def test_so_does_a_table_of_photos(table, dropped):
    study = Results(HOME / "results/flickr8k_fair")
    assert all("@2000" in name for _, name, _ in table(study).subjects)
    study.all_arms = [arm for arm in study.all_arms if arm.aside or arm.base not in dropped]
    shown = [name for _, name, _ in table(study).subjects if "@500" in name]
    assert len(shown) == len(table(study).subjects) == 3


def test_a_bert_decoder_with_more_data_does_not_displace_the_table_of_the_three_models():
    study = Results(HOME / "results/flickr8k")
    whole = tables.table_2(study).subjects
    for arm in study.all_arms:
        if not arm.is_bert:
            arm.aside, arm.train = True, {**arm.train, "keep_items": 500}
    assert tables.table_2(study).subjects == whole


def test_variants_that_share_a_warm_start_are_named_by_what_differs():
    study = Results(HOME / "results/flickr8k")
    for arm in study.all_arms:
        arm.train["init"] = "flickr8k-photos"
    assert "Compared with M2 without augmentation," in answer.verdict_blocks(judge(study))[0].plain


@pytest.mark.parametrize(("name", "different"), [("flickr8k_m2", 1), ("flickr8k", 3)])
def test_curves_of_the_same_variants_are_all_saved_but_shown_once(name, different, tmp_path, monkeypatch):
    study, shown = Results(HOME / "results" / name), []
    monkeypatch.setattr(style, "display", lambda *_, metadata, **__: shown.append(metadata["figure"]))
    write = Writer(study, tmp_path)
    for draw in (curves.by_p, curves.by_method, curves.by_d):
        write.figure(draw.__name__, draw(study))
    assert shown == ["by_p", "by_method", "by_d"][:different]
    assert len(list(tmp_path.glob("figures/*.png"))) == 3


def test_a_sweep_under_way_names_its_rows_and_schedules_in_words_and_counts_its_seeds():
    study = Results(HOME / "results/audiocaps_labels")
    for later in (arm for arm in study.all_arms if arm.name.endswith("@10000")):
        later.runs = {}
    arm = next(arm for arm in study.all_arms if arm.name == "bert_words@2000")
    arm.runs = {0: arm.runs[0]}
    findings = judge(study)
    assert (
        "No verdict on 2 (2,000 items), 3 (2,000 items): 1 of 16 seeds have run."
        in verdicts.table(study, findings).notes
    )
    assert str(answer.verdict_blocks(findings[:1] + findings[3:4])[-1].plain).endswith(
        "So far, 1 of 16 seeds have run."
    )
    lengths = departures.setting(study, "audio").cells.set_index("").loc["epochs", "this study"]
    assert "1,600 updates of cross-entropy (“BERT_tiny; 2,000 items”)" in lengths
    search = tuning.search_table(study, "audio").cells.set_index("variant")
    assert search.loc["BERT_tiny, random; 2,000 items", "updates 3,200"] == "* 59.2"


def test_a_model_with_two_schedules_has_its_variants_named():
    lengths = (
        departures.setting(Results(HOME / "results/esc10"), "audio").cells.set_index("").loc["epochs", "this study"]
    )
    short = next(part for part in lengths.split(");") if part.strip().startswith("3 cross-entropy"))
    assert "BERT_base, RoBERTa_base, “BERT_tiny" in short


def test_a_gain_that_both_decodings_show_is_said_to_depend_on_them_only_in_size():
    study = Results(HOME / "results/flickr8k_fair")
    for arm in study.all_arms:
        arm.runs = {seed: run for seed, run in arm.runs.items() if seed < 5 and arm.is_bert}
    (point,) = (b.plain for b in answer.opening(study, judge(study)).blocks if "are decoded" in b.plain)
    assert point.startswith(
        "Its size depends on how captions are decoded: “Pre-trained BERT_tiny beats a random one (500"
    )


def test_many_searched_lengths_are_given_as_a_range_and_a_sweeps_lines_name_their_models():
    study = Results(HOME / "results/flickr8k_fair")
    lengths = departures.setting(study, "image").cells.set_index("").loc["epochs", "this study"]
    assert lengths == "190 to 1,200 updates of cross-entropy, as each variant's search chose"
    names = {text.get_text() for text in curves.by_amount(study, "image").legends[0].get_texts()}
    assert {"none: M2; No augmentation", "random: BERT_tiny, random"} <= names


@pytest.mark.parametrize(("name", "modality"), [("audiocaps_labels", "audio"), ("flickr8k_fair", "image")])
def test_the_plot_by_amount_spans_each_variants_seeds_and_its_legend_fits(name, modality):
    study = Results(HOME / "results" / name)
    figure = curves.by_amount(study, modality)
    bars = [bar for group in figure.axes[0].collections for bar in group.get_segments()]
    spans = study.score_rows().groupby("arm")["CIDEr"].agg(["min", "max"]).sort_values("min")
    assert np.array(sorted(tuple(bar[:, 1]) for bar in bars)) == pytest.approx(spans.to_numpy(), abs=0.01)
    assert len({bar[0, 0] for bar in bars}) == len(bars)
    (legend,) = figure.legends
    assert legend.get_window_extent().width <= figure.bbox.width


@pytest.mark.parametrize(("letters", "columns"), [(5, 3), (25, 2), (60, 1)])
def test_a_legend_has_as_many_columns_as_fit(letters, columns):
    figure = style.new_figure(6, 3)
    style.legend(figure, figure.subplots().plot(np.eye(3)), ["n" * letters] * 3, columns=3)
    figure.draw_without_rendering()
    (legend,) = figure.legends
    assert len({round(text.get_window_extent().x0) for text in legend.get_texts()}) == columns
