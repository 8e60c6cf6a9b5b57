"""What a reader sees: a report's tables and its figures."""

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

import bertcap
from bertcap import load_study
from bertcap.config.locations import HOME
from bertcap.report import plots, style
from bertcap.report.tables import Table, claim_labels, published_rows, published_scores
from bertcap.study import by_hand
from bertcap.system.storage import markdown_text

TABLES = [*HOME.glob("results/tables/*.tex"), *HOME.glob("results/*/tables/*.tex")]


def saved(study, table):
    return pd.read_csv(HOME / "results" / study / "tables" / f"{table}.csv")


def test_a_table_holds_the_mean_and_the_spread_of_each_arms_runs():
    by_arm = load_study(HOME / "results/flickr8k").items.groupby(["arm", "seed"])["CIDEr"].mean().groupby("arm")
    table = saved("flickr8k", "image_table1").set_index("arm")
    assert len(table) == 7
    assert table["CIDEr"].tolist() == pytest.approx(by_arm.mean()[table.index].tolist(), abs=0.01)
    assert table["CIDEr sd"].tolist() == pytest.approx(by_arm.std()[table.index].tolist(), abs=0.01)


def test_a_sweeps_table_has_every_point_and_says_what_its_rows_were_trained_on():
    table = saved("audiocaps_labels", "audio_table4")
    assert table["arm"].tolist() == [
        *("pretrained@500", "random@500"),
        *("pretrained@2000", "random@2000", "matched@2000"),
        *("pretrained@10000", "random@10000"),
        *("pretrained@all", "random@all"),
    ]
    assert "(500 training" in (HOME / "results/audiocaps_large/tables/audio_table4.md").read_text(encoding="utf-8")


def test_a_point_of_a_sweep_that_all_arms_share_is_left_out_of_their_labels():
    assert load_study(HOME / "results/flickr8k_best").arms["amount"].tolist() == [""]
    rows = [("1@8000", "a@8000", ""), ("2@500", "a@500", "500 items"), ("p@10", "a", "")]
    verdicts = pd.DataFrame(rows, columns=["claim", "arm", "amount"]).assign(says="A wins", metric="CIDEr")
    assert claim_labels(verdicts).tolist() == ["1. A wins", "2. A wins (500 items)", "p@10. A wins"]


def test_published_levels_stand_only_beside_the_same_data():
    data = load_study(HOME / "results/esc10").data
    assert published_scores(data).empty
    cells, values = published_rows(published_scores(data.assign(layout="audiocaps")).query("table == 'III'"))
    assert (set(cells["source"]), values["CIDEr"].notna().all()) == ({"published"}, True)


def test_a_curve_is_the_mean_over_seeds_within_their_range():
    study = load_study(HOME / "results/flickr8k")
    axes = plots.curves(study.arms.merge(study.curves).query("arm == 'none'")).axes[0]
    runs = study.results.arms("image")[0].runs.values()
    by_seed = np.array([[row["CIDEr"] for row in run["history"]] for run in runs])
    line, start_of_scst = axes.lines[:2]
    np.testing.assert_allclose(line.get_xydata(), np.column_stack([np.arange(1, 10), by_seed.mean(0)]))
    assert start_of_scst.get_xdata().tolist() == [8]
    band = axes.collections[0].get_paths()[0].vertices
    assert (band[:, 1].min(), band[:, 1].max()) == (by_seed.min(), by_seed.max())


def test_curves_never_average_the_two_phases():
    rows = [(0, "xe", 1, 10), (0, "scst", 2, 90), (1, "xe", 1, 20), (1, "xe", 2, 30), (1, "scst", 3, 70)]
    history = pd.DataFrame(rows, columns=["seed", "phase", "epoch", "CIDEr"]).eval("updates = 100 * epoch")
    axes = style.new_figure(3, 3).subplots()
    plots._curve(axes, history, "updates", "CIDEr", "black")
    _, whole_curve, where_phases_meet = axes.lines
    assert whole_curve.get_xydata().tolist() == [[100, 15], [200, 30], [300, 80]]
    assert where_phases_meet.get_xydata().tolist() == [[200, 30]]


def test_a_curve_is_faint_once_a_seed_has_stopped():
    study = load_study(HOME / "results/audiocaps_labels")
    rows = study.arms.merge(study.curves).query("arm == 'pretrained@2000'")
    lengths, figure = rows.groupby("seed").size(), plots.curves(rows)
    solid, faint = figure.axes[0].lines
    assert np.isfinite(solid.get_ydata()).sum() == lengths.min() < lengths.max() == len(faint.get_ydata())
    assert figure.legends[0].get_texts()[-1].get_text() == "faint: some seeds have stopped"


def test_a_shorter_schedule_has_its_own_colour():
    pretrained = load_study(HOME / "results/esc10").arms.query("method == 'none' and not random_start and not shuffled")
    assert pretrained["colour"].nunique() == len(pretrained) == 6


@given(st.text("#-+*=>1.) _`[]|<&a", min_size=1).filter(str.strip))
def test_any_text_is_one_plain_paragraph_in_markdown(text):
    (paragraph,) = (block for block in mistune.create_markdown(renderer=None)(markdown_text(text)))
    assert (paragraph["type"], {part["type"] for part in paragraph["children"]}) == ("paragraph", {"text"})


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_every_table_compiles_fits_the_page_and_has_a_label(tmp_path):
    letters = "".join(chr(n) for n in range(32, 0x180) if unicodedata.category(chr(n))[0] != "C")
    odd = pd.DataFrame({"[a]": [letters[n : n + 20] for n in range(0, len(letters), 20)], "*": "汉 ≤ ± 🐕"})
    saved = [path.read_text(encoding="utf-8") for path in sorted(TABLES)]
    every = [*saved, Table("Table 1. 50% of $x_1$", odd, ["#1 & {2}"]).latex("odd")]
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(preamble + r"\clearpage".join(every) + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert (ended.returncode, re.findall(r"(?m)^! .*|Overfull .hbox.*", ended.stdout)) == (0, [])
    assert len(set(re.findall(r"newlabel{tab:(.*?)}", (tmp_path / "paper.aux").read_text()))) == len(every) > 10
    assert not any(r"\caption{Table " in table for table in every)


def test_a_wide_table_wraps_and_spans_both_columns_and_a_narrow_one_does_neither():
    wide = Table("T", pd.DataFrame({"claim": ["word " * 40], "score": ["1.0"]})).latex("a")
    narrow = Table("T", pd.DataFrame({"arm": ["none"], "score": ["1.0"]})).latex("b")
    assert (r"\begin{table*}" in wide, wide.count("word"), r"word\\word" in wide) == (True, 40, True)
    assert (r"\begin{table}" in narrow, r"none & 1.0 \\" in narrow) == (True, True)


@pytest.mark.parametrize("study", ["flickr8k", "esc10"])
def test_every_link_of_a_report_leads_somewhere(study):
    folder = HOME / "results" / study
    page, markdown = ((folder / name).read_text(encoding="utf-8") for name in ("report.html", "README.md"))
    anchors = re.findall(r'href="#([^"]+)"', page)
    assert len(anchors) > 5
    assert set(anchors) <= set(re.findall(r'id="([^"]+)"', page))
    files = [link for link in re.findall(r"\]\(([^)]+)\)", markdown) if not link.startswith("#")]
    assert "../README.md" in files
    assert all((folder / link).is_file() for link in files)


def test_scores_that_were_added_later_stand_only_beside_their_own_runs():
    study = load_study(HOME / "results/flickr8k")
    both = study.paper_metrics.merge(study.scores, on=["arm", "seed"], suffixes=("", " recorded"))
    assert len(both) == len(study.results.paper_metrics) > 0
    for metric in ("CIDEr", "BLEU-4", "METEOR"):
        assert both[metric].tolist() == pytest.approx(both[f"{metric} recorded"].tolist(), abs=0.01)
    changed = load_study(HOME / "results/flickr8k")
    changed.results.all_arms[0].finals()[0]["items"]["CIDEr"][0] += 1
    assert len(changed.paper_metrics) == len(both) - 1


def test_a_tables_text_stays_text_in_html():
    table = Table("<i>", pd.DataFrame({"<b>": ["<script>1</script> & more"]}), ["<u>"])
    assert not re.search("<i>|<b><|<script|<u>", table._repr_html_())
    assert "&lt;script&gt;1&lt;/script&gt; &amp; more" in table._repr_html_()


def test_a_blocks_heading_spans_its_table_and_stays_text():
    table = Table("T", pd.DataFrame({"": ["<b> & " * 20, "a"], "score": ["", "1.0"]}), headings=[0])
    assert '<th colspan="2" style="text-align:left">&lt;b&gt; &amp; ' in table._repr_html_()
    assert "| **&lt;b&gt; &amp; " in table._repr_markdown_()
    assert r"\multicolumn{2}{l}{\emph{\textless{}b\textgreater{} \& " in table.latex("t")


def test_the_report_notebook_obeys_a_studys_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert by_hand.study_folder("flickr8k") == HOME / "results/flickr8k"
    with pytest.raises(ValueError, match="holds no results"):
        by_hand.study_folder("absent")


def test_the_citation_file_has_the_keys_that_its_format_requires():
    citation = yaml.safe_load((HOME / "CITATION.cff").read_text(encoding="utf-8"))
    assert citation.keys() >= {"cff-version", "message", "title", "authors"}
    assert citation["version"] == bertcap.__version__
    readme = (HOME / "README.md").read_text(encoding="utf-8")
    assert f"version = {{{citation['version']}}}" in readme
    assert f"year = {{{citation['date-released'].year}}}" in readme
    assert [paper.keys() >= {"type", "title", "authors"} for paper in citation["references"]] == [True, True]


@pytest.mark.parametrize("name", ["audiocaps_labels", "flickr8k_fair"])
def test_the_plot_by_amount_spans_each_variants_seeds_and_its_legend_fits(name):
    study = load_study(HOME / "results" / name)
    figure = plots.by_amount({"": study.arms.merge(study.scores)}, study.human)
    bars = [bar for group in figure.axes[0].collections for bar in group.get_segments()]
    spans = study.scores.groupby("arm")["CIDEr"].agg(["min", "max"]).sort_values("min")
    assert np.array(sorted(tuple(bar[:, 1]) for bar in bars)) == pytest.approx(spans.to_numpy(), abs=0.01)
    assert len({bar[0, 0] for bar in bars}) == len(bars)
    (legend,) = figure.subfigs[0].legends
    assert legend.get_window_extent().width <= figure.bbox.width


def test_the_gains_beside_the_scores_are_the_claims_intervals_in_their_arms_colours():
    study = load_study(HOME / "results" / "flickr8k_fair")
    gains = study.verdicts[study.verdicts["claim"].str.match("[13]@")]
    another_study = gains.assign(study="other", difference=99)
    figure = plots.by_amount({"": study.arms.merge(study.scores)}, study.human, pd.concat([gains, another_study]))
    _, right = figure.axes
    dots = [(y, line.get_color()) for line in right.lines if line.get_marker() == "o" for y in line.get_ydata()]
    colours = study.arms.set_index("arm")["colour"][gains["arm"]]
    assert sorted(dots) == sorted(zip(gains["difference"], colours, strict=True))
    bars = [tuple(bar[:, 1]) for group in right.collections for bar in group.get_segments()]
    assert sorted(bars) == sorted(zip(gains["low"], gains["high"], strict=True))
    assert len(bars) == 4


@pytest.mark.parametrize(("letters", "columns"), [(5, 3), (25, 2), (60, 1)])
def test_a_legend_has_as_many_columns_as_fit(letters, columns):
    figure = style.new_figure(6, 3)
    style.legend(figure, figure.subplots().plot(np.eye(3)), ["n" * letters] * 3, columns=3)
    figure.draw_without_rendering()
    (legend,) = figure.legends
    assert len({round(text.get_window_extent().x0) for text in legend.get_texts()}) == columns
