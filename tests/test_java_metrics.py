import hashlib
import io
import json
import math
import os
import subprocess
import sys
import zipfile

import psutil
import pytest
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from bertcap import InputError, read_captions, score, tokenize
from bertcap.config.locations import PACKAGE
from bertcap.metrics import spice as stanford
from bertcap.metrics.java import ptb_tokenize
from bertcap.metrics.scores import Scorer
from processes import alive, children_of, wait_for
from toys import serving

pytestmark = pytest.mark.slow
REFERENCES = {1: ["a purple dog is running on the grass"], 2: ["a cat is sitting on a sofa"], 3: ["a bird"]}
CANDIDATES = {1: "a purple dog is running on the grass", 2: "a cat is asleep", 3: "..."}


def java_children():
    return [child for child in psutil.Process().children(recursive=True) if "java" in child.name()]


def coco_example(real_data):
    references = json.loads((real_data / "scoring/coco_example_references.json").read_text())
    results = json.loads((real_data / "scoring/coco_example_results.json").read_text())
    return {str(row["image_id"]): row["caption"] for row in results}, references


@pytest.mark.parametrize(
    "file", ["flickr8k/Flickr8k.token.txt", "formats/captions_val2017.json", "audiocaps/train.csv"]
)
def test_our_tokenizer_agrees_with_the_official_one(java, real_data, file):
    texts = read_captions(real_data / file)["caption"].tolist()
    official = PTBTokenizer().tokenize({n: [{"caption": text}] for n, text in enumerate(texts)})
    assert sum(tokenize(text) == official[n][0].split() for n, text in enumerate(texts)) >= 0.999 * len(texts)


def test_no_caption_spills_into_the_next(java):
    texts = ["a dog\rruns", "", "a\vcat\u2028naps\f", "A bird.\n", "..."]
    assert ptb_tokenize(texts) == [["a", "dog", "runs"], [], ["a", "cat", "naps"], ["a", "bird"], []]


def test_meteor_matches_the_published_value(java, real_data, tmp_path):
    candidates, references = coco_example(real_data)
    (scores,) = Scorer(references, metrics=["METEOR"], tokenizer="auto", cache=tmp_path).score([candidates])
    assert scores.corpus["METEOR"] == pytest.approx(19.52547, abs=1e-5)
    assert scores.signature.startswith("tok:ptb")


def test_meteor_survives_separators_and_a_german_locale(java, monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE")
    clean, dirty = Scorer(REFERENCES, metrics=["METEOR"]).score([CANDIDATES, CANDIDATES | {2: "a cat |||\nis asleep"}])
    assert clean.corpus == dirty.corpus
    assert clean.items["METEOR"][[1, 3]].tolist() == [100, 0]
    assert not java_children()


def test_java_is_stopped_at_its_time_limit(java, monkeypatch):
    monkeypatch.setenv("BERTCAP_JAVA_SECONDS", "0.2")
    with pytest.raises(InputError, match="ran past its limit"):
        score(CANDIDATES, REFERENCES, metrics=["METEOR"])
    assert not java_children()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ties a child's life to its parent's")
def test_java_dies_with_a_killed_parent(corenlp, tmp_path):
    code = f"score({CANDIDATES}, {REFERENCES}, metrics=['SPICE'])"
    command = [sys.executable, "-c", f"from bertcap import score; {code}"]
    variables = {"PYTHONPATH": str(PACKAGE.parent), "BERTCAP_CORENLP": str(stanford.corenlp_jars()[0].parent)}
    with subprocess.Popen(
        command, env=os.environ | variables | {"BERTCAP_CACHE": str(tmp_path), "TMPDIR": str(tmp_path)}
    ) as parent:
        children = wait_for(lambda: children_of(parent, "SpiceScorer"))
        parent.kill()
    wait_for(lambda: not alive(children))
    assert not list(tmp_path.glob("*/out.json"))  # it did not just finish


def test_spice_by_hand_and_the_same_from_its_cache(corenlp, tmp_path):
    scorer = Scorer(REFERENCES, metrics=["CIDEr", "SPICE", "SPIDEr"], cache=tmp_path)
    system = CANDIDATES | {2: "there is a cat"}
    (fresh,), (cached,) = scorer.score([system]), scorer.score([system])
    # The second reference has the tuples cat, sofa and cat-sit on-sofa: precision 1 and recall 1/3.
    assert fresh.items["SPICE"].tolist() == pytest.approx([100, 50, 0])
    assert fresh.corpus["SPIDEr"] == pytest.approx((fresh.corpus["SPICE"] + fresh.corpus["CIDEr"]) / 2)
    assert cached.corpus == fresh.corpus
    assert not java_children()


@pytest.mark.skipif(not os.environ.get("BERTCAP_LONG_TESTS"), reason="parses 6,000 captions; set BERTCAP_LONG_TESTS=1")
def test_spice_matches_the_published_value(corenlp, real_data):
    assert score(*coco_example(real_data), metrics=["SPICE"], tokenizer="ptb").corpus["SPICE"] == pytest.approx(
        13.28889, abs=1e-3
    )


def test_spice_is_not_available_on_java_17(tmp_path, monkeypatch):
    newer = tmp_path / "java"
    newer.write_text("#!/bin/sh\necho 'openjdk version \"17.0.2\"' >&2\n")
    newer.chmod(0o755)
    monkeypatch.setenv("BERTCAP_JAVA", str(newer))
    scores = score(CANDIDATES, REFERENCES, metrics=["CIDEr", "SPICE", "SPIDEr"])
    assert [math.isnan(value) for value in scores.corpus.values()] == [False, True, True]
    assert "Java 17 is too new; install OpenJDK 11" in scores.unavailable["SPIDEr"]
    assert "SPICE n/a" in repr(scores)


@pytest.mark.parametrize("content", [b"the jar", b"something else"])
def test_corenlp_from_an_archive_must_have_its_checksum(tmp_path, monkeypatch, content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("full/x.jar", content)
        file.writestr("full/other.jar", b"not needed")
    monkeypatch.setenv("BERTCAP_CACHE", str(tmp_path))
    monkeypatch.setenv("PATH", "")  # no Maven
    monkeypatch.delenv("BERTCAP_CORENLP", raising=False)
    monkeypatch.setattr(stanford, "JARS", {"x.jar": ("", 7, f"sha256:{hashlib.sha256(b'the jar').hexdigest()}")})
    with serving({"c.zip": archive.getvalue()}) as (address, _):
        monkeypatch.setattr(stanford, "ARCHIVE", f"{address}/c.zip")
        if content == b"the jar":
            assert [jar.read_bytes() for jar in stanford.corenlp_jars()] == [content]
        else:
            with pytest.raises(InputError, match=r"pinned checksum.*BERTCAP_CORENLP"):
                stanford.corenlp_jars()


def test_maven_runs_on_the_systems_java_and_its_error_is_passed_on(tmp_path, monkeypatch):
    ours = tmp_path / "environment"
    ours.mkdir()
    programs = {
        tmp_path / "mvn": "echo '[WARNING] slow'; java; echo '[ERROR] help'; exit 1",
        tmp_path / "java": "echo '[ERROR] no certificate'",
        ours / "java": "echo '[ERROR] the wrong Java'",
    }
    for path, script in programs.items():
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(ours / "python"))
    monkeypatch.setenv("BERTCAP_CACHE", str(tmp_path))
    monkeypatch.setenv("PATH", f"{ours}{os.pathsep}{tmp_path}")
    monkeypatch.delenv("BERTCAP_CORENLP", raising=False)
    with serving({}) as (address, _):
        monkeypatch.setattr(stanford, "ARCHIVE", f"{address}/absent.zip")
        with pytest.raises(InputError, match=r"Maven failed: \[ERROR\] no certificate;"):
            stanford.corenlp_jars()
