"""The first page of a results folder: the findings beside the recorded studies, and elsewhere a plain index."""

import json
import re
import shutil

import pandas as pd
import pytest

import bertcap
from bertcap.config.locations import HOME
from bertcap.study.cli import main
from bertcap.study.front_page import FINDINGS_MARK, FINDINGS_OF, holds_findings, is_listed, update_index
from cells import run_notebook

RESULTS = HOME / "results"


def test_the_index_follows_the_studies_and_never_replaces_the_users_page(tmp_path):
    for name in ("mine", "other"):
        (tmp_path / name).mkdir()
    study = json.loads((RESULTS / "esc10_captioner/study.json").read_text())
    (tmp_path / "mine/study.json").write_text(json.dumps(study))
    (tmp_path / "other/study.json").write_text("{}")
    page, html = update_index(tmp_path), tmp_path / "index.html"
    assert all(text in page.read_text() for text in ("(mine/README.md)", "could not be read"))
    (tmp_path / "mine/study.json").write_text(json.dumps(study | {"title": "<i>Retitled"}))
    assert "&lt;i&gt;Retitled" in update_index(tmp_path).read_text()
    assert '<a href="mine/report.html">mine</a> &lt;i&gt;Retitled' in html.read_text()
    for own in (page, html):
        own.write_text("My notes")
    assert (update_index(tmp_path), page.read_text(), html.read_text()) == (None, "My notes", "My notes")


def test_the_findings_need_all_their_studies_and_an_index_never_replaces_them(tmp_path):
    for name in FINDINGS_OF:
        (tmp_path / name).mkdir()
        shutil.copyfile(RESULTS / name / "study.json", tmp_path / name / "study.json")
    assert not holds_findings(tmp_path)  # a user's own runs of them
    assert [is_listed(tmp_path / name) for name in ("flickr8k", "mine", "demo")] == [True, True, False]
    pages = ["README.md", "index.html"]
    for name in pages:
        shutil.copyfile(RESULTS / name, tmp_path / name)
    assert holds_findings(tmp_path)
    assert [is_listed(tmp_path / name) for name in ("flickr8k", "mine")] == [True, False]
    shutil.rmtree(tmp_path / "esc10")
    assert (holds_findings(tmp_path), update_index(tmp_path)) == (False, None)
    assert [(tmp_path / name).read_bytes() for name in pages] == [(RESULTS / name).read_bytes() for name in pages]


@pytest.mark.slow
def test_reporting_a_recorded_study_makes_the_findings_again_and_the_next_finds_them_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    skipped = shutil.ignore_patterns("work", "explore", "notebooks", "predictions")
    for name in FINDINGS_OF:
        shutil.copytree(RESULTS / name, tmp_path / "results" / name, ignore=skipped)
    (tmp_path / "results/README.md").write_text(f"{FINDINGS_MARK}\nOld words")
    assert main(["flickr8k_best", "--only", "report"]) == 0
    assert (tmp_path / "results/README.md").read_bytes() == (RESULTS / "README.md").read_bytes()
    assert (tmp_path / "results/index.html").read_text(encoding="utf-8").count("data:image/png") == 6
    (record,) = tmp_path.glob("results/.findings/work/report-*/record.json")
    made = record.stat().st_mtime_ns
    assert main(["musiccaps", "--only", "report"]) == 0
    assert record.stat().st_mtime_ns == made


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    """Notebook 08's variables, and its prose."""
    prose = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bertcap.report.style.show", lambda *_: None)
        patch.setattr("bertcap.report.findings.display", lambda shown, **_: prose.append(shown))
        variables = run_notebook("08", results=RESULTS, output=tmp_path_factory.mktemp("findings"))
    return variables, [shown["text/markdown"] for shown in prose if isinstance(shown, dict)]


def test_the_committed_findings_follow_from_the_recorded_runs(findings):
    variables, prose = findings
    made, saved = ({p.name: p.read_text() for p in f.glob("tables/*.md")} for f in (variables["page"].folder, RESULTS))
    assert made == saved != {}
    committed = (RESULTS / "README.md").read_text(encoding="utf-8")
    assert [text for text in prose if text not in committed] == [] != prose


def test_a_changed_verdict_stops_the_findings(findings, tmp_path, monkeypatch):
    studies = findings[0]["studies"]
    monkeypatch.setattr(bertcap, "load_study", lambda folder: studies[folder.name])
    monkeypatch.setattr(studies["flickr8k"], "verdicts", studies["flickr8k"].verdicts.assign(verdict="supported"))
    with pytest.raises(AssertionError):
        run_notebook("08", results=RESULTS, output=tmp_path)


def test_a_gain_is_over_the_baseline_of_its_own_block():
    table = pd.read_csv(RESULTS / "tables/image_table1.csv").set_index(["source", "row"])["CIDEr gain, %"]
    assert table["published", "BERT, d = 2, p = 0.1"] == pytest.approx(100 * 2.7 / 126.1, abs=0.001)
    verdicts = pd.read_csv(RESULTS / "flickr8k/tables/verdicts.csv")
    assert table["ours", "BERT, d = 2, p = 0.1"] == pytest.approx(verdicts["gain"][0], abs=0.01)
    sizes = pd.read_csv(RESULTS / "tables/audio_table2.csv").set_index(["source", "row"])["CIDEr gain, %"]
    verdicts = pd.read_csv(RESULTS / "audiocaps_large/tables/verdicts.csv")  # on 5 seeds, of BERT_tiny's 16
    assert sizes["ours", "BERT_base"] == pytest.approx(verdicts["gain"][3], abs=0.01)
    twins = pd.read_csv(RESULTS / "tables/audio_table4.csv").set_index(["block", "row"])["CIDEr gain, %"]
    assert twins["Published: AudioCaps", "BERT_base"] == pytest.approx(100 * (63.4 / 61.0 - 1), abs=0.001)


def test_every_table_and_curve_of_both_papers_is_on_the_page_and_every_link_leads_somewhere():
    markdown, page = ((RESULTS / name).read_text(encoding="utf-8") for name in ("README.md", "index.html"))
    for text in (markdown, page):
        shown = set(re.findall(r"(?:Table|Figure) [\dIV]+(?=\. )", text))
        assert shown == {*(f"Table {n}" for n in "1 2 I II III IV".split()), *(f"Figure {n}" for n in "123")}
    links = re.findall(r"\]\(([^)#]+)", markdown) + re.findall(r'<a href="([^"#]+)', page)
    assert [link for link in links if not (RESULTS / link).is_file()] == []
    assert "flickr8k/report.html" in links


def test_the_readme_repeats_the_findings_numbers(findings):
    readme = " ".join((HOME / "README.md").read_text(encoding="utf-8").split())
    assert [name for name in ("words_worth", "weights_worth") if f"about {findings[0][name]}" not in readme] == []
