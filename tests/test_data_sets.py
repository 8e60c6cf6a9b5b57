import base64
import json
import random
import re
import shutil

import h5py
import numpy as np
import pytest
import soundfile
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from bertcap import InputError
from bertcap.config.settings import Data, ImageFeatures
from bertcap.data import scenes, soundscapes, store
from bertcap.data.audit import audit_files
from bertcap.data.corpus import make_corpus
from bertcap.data.files import Finder
from bertcap.data.layouts import read_layout
from bertcap.data.media import read_image, read_samples
from bertcap.data.scenes import COLOURS
from bertcap.data.vectors import read_regions
from bertcap.features.backbones import ImageEncoder
from bertcap.system import limits
from bertcap.system.hub import model_folder


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def items_per_split(corpus):
    return corpus.groupby("split")["id"].nunique().to_dict()


def test_flickr8k_and_coco(real_data):
    flickr = read_layout(Data(layout="flickr8k", folder="."), real_data / "flickr8k", "image")
    assert (len(flickr), items_per_split(flickr)) == (40_000, {"train": 6000, "val": 1000, "test": 1000})
    coco = read_layout(Data(layout="coco", folder="."), real_data / "coco_sample", "image")
    assert items_per_split(coco) == {"train": 228, "val": 32, "test": 157}
    assert all((real_data / "coco_sample" / file).is_file() for file in coco["file"])


def test_audiocaps_counts_what_is_there(real_data):
    corpus = read_layout(Data(layout="audiocaps", folder="."), real_data / "audiocaps", "audio")
    counts = audit_files(corpus, real_data / "audiocaps", "audio").counts
    assert counts["found"].tolist() == [10, 43, 100]
    assert counts.sum(axis=1).tolist() == [49_838, 495, 975]


def test_cocos_own_annotations_with_the_m2_id_lists(tmp_path):
    images = [{"id": n, "file_name": f"{n}.jpg"} for n in range(5)]
    annotations = [{"id": 10 + n, "image_id": n, "caption": "a dog"} for n in range(5)]
    touch(tmp_path, "annotations/captions_val2014.json", "val2014/1.jpg")
    (tmp_path / "annotations/captions_val2014.json").write_text(
        json.dumps({"images": images, "annotations": annotations})
    )
    for n, name in enumerate(["train", "restval", "dev", "test"]):
        np.save(tmp_path / f"annotations/coco_{name}_ids.npy", [10 + n])
    corpus = read_layout(Data(layout="coco", folder="."), tmp_path, "image")
    assert corpus["split"].tolist() == ["train", "train", "val", "test"]
    assert corpus["file"][1] == "val2014/1.jpg"


@pytest.mark.parametrize("pattern", ["audio/Y{}.ogg", "{}.wav", "clips/{}_30.flac", "{}_30000_40000.wav"])
def test_audiocaps_clips_are_joined_by_id_under_any_naming(tmp_path, pattern):
    for split, videos in {"train": ["xy", "Yxy", "gone"], "val": ["-ab", "-AB"], "test": ["007"]}.items():
        rows = "".join(f"1,{video},30,sound of {video}\n" for video in videos)
        (tmp_path / f"{split}.csv").write_text(f"audiocap_id,youtube_id,start_time,caption\n{rows}")
        touch(tmp_path, *(pattern.format(video) for video in videos if video != "gone"))
    corpus = read_layout(Data(layout="audiocaps", folder="."), tmp_path, "audio").query("id != 'gone'")
    assert corpus["file"].tolist() == [pattern.format(video) for video in corpus["id"]]


@pytest.mark.parametrize("pattern", ["{split}/{video}_0_10000.wav", "{split}/{number}.ogg"])
def test_audiocaps_clips_that_start_at_zero_or_are_named_by_a_captions_number(tmp_path, pattern):
    for n, split in enumerate(("train", "val", "test")):
        (tmp_path / f"{split}.csv").write_text(
            f"audiocap_id,youtube_id,start_time,caption\n{n}1,v{n},0,a\n{n}2,v{n},0,b\n"
        )
    files = [
        pattern.format(split=split, video=f"v{n}", number=f"{n}2") for n, split in enumerate(("train", "val", "test"))
    ]
    touch(tmp_path, *files)
    corpus = read_layout(Data(layout="audiocaps", folder="."), tmp_path, "audio")
    assert corpus["file"].tolist() == [file for file in files for _ in "ab"]


def test_clotho_tries_the_exact_name_first(tmp_path):
    for split in ("development", "validation", "evaluation"):
        (tmp_path / f"clotho_captions_{split}.csv").write_text(
            "file_name,caption_1,caption_2\n rain.wav,a,b\nrain.wav,c,d\n"
        )
        touch(tmp_path, f"{split}/ rain.ogg", f"{split}/rain.wav")
    corpus = read_layout(Data(layout="clotho", folder="."), tmp_path, "audio")
    assert corpus.query("split == 'val'")["file"].tolist() == ["validation/ rain.ogg"] * 2 + ["validation/rain.wav"] * 2
    assert corpus["id"].nunique() == 6


def test_the_finder(tmp_path):
    touch(tmp_path, "photos/a/x.JPG", "photos/b/x.jpg", "photos/cafe\u0301.png", "photos/.hidden.jpg", "outside.jpg")
    find = Finder(tmp_path / "photos", "image").find
    assert find("C:/Users/me/a/x.jpg") == ["a/x.JPG"]
    assert find("café.jpg") == find("Café") == ["cafe\u0301.png"]
    assert find("x") == ["a/x.JPG", "b/x.jpg"]
    assert find("../outside.jpg") == find(".hidden.jpg") == []


def test_own_data_is_split_by_item_and_audited(tmp_path):
    names = [f"{n}.png" for n in range(20)]
    for n, name in enumerate(names[1:]):
        Image.new("RGB", (8, 8), (n, 0, 0)).save(tmp_path / name)
    (tmp_path / "1.png").write_bytes(b"not a picture")
    data, rows = (
        Data(layout="table", folder=".", captions="c.csv", held_out=0.2),
        [f"{n},{t}\n" for n in names for t in "ab"],
    )
    splits = []
    for order in (rows, rows[::-1]):
        (tmp_path / "c.csv").write_text("file,caption\n" + "".join(order))
        corpus, _ = make_corpus(data, "image", tmp_path, tmp_path)
        splits.append(set(zip(corpus["id"], corpus["split"], strict=True)))
    assert (splits[0], len(splits[0])) == (splits[1], 20)
    assert items_per_split(corpus) == {"train": 12, "val": 4, "test": 4}
    one, other = (next(i for i, s in sorted(splits[0], reverse=True) if s == split) for split in ("train", "test"))
    shutil.copyfile(tmp_path / one, tmp_path / other)
    audit = audit_files(corpus, tmp_path, "image")
    assert dict(zip(audit.problems["file"], audit.problems["state"], strict=True)) == {
        "0.png": "missing",
        "1.png": "unreadable",
        one: "duplicate",
    }
    assert audit.duplicates["across splits"].tolist() == [True]
    assert audit.usable(corpus)["id"].nunique() == 17


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "JPG"), ("CMYK", "jpg"), ("RGBA", "png"), ("P", "gif"), ("I;16", "png")]
)
def test_any_picture_is_rgb(tmp_path, mode, suffix):
    grey = Image.new("I;16", (6, 4), 128 << 8) if mode == "I;16" else Image.new("L", (6, 4), 128).convert(mode)
    grey.save(tmp_path / f"a.{suffix}")
    np.testing.assert_allclose(np.asarray(read_image(tmp_path / f"a.{suffix}")), np.full((4, 6, 3), 128), atol=2)


def test_a_picture_is_turned_upright(tmp_path):
    sideways, exif = Image.new("RGB", (6, 4)), Image.Exif()
    sideways.putpixel((0, 0), (255, 0, 0))
    exif[0x0112] = 6  # to be turned clockwise
    sideways.save(tmp_path / "a.png", exif=exif)
    upright = read_image(tmp_path / "a.png")
    assert (upright.size, upright.getpixel((3, 0))) == ((4, 6), (255, 0, 0))


def test_media_past_the_limits_is_refused(tmp_path):
    Image.new("1", (13_000, 13_000)).save(tmp_path / "huge.png")
    soundfile.write(tmp_path / "long.flac", np.zeros(100 * (limits.CLIP_SECONDS + 1)), 100)
    for read, name in ((read_image, "huge.png"), (read_samples, "long.flac")):
        with pytest.raises(InputError, match="past the limit"):
            read(tmp_path / name)


def test_siglip_gives_its_own_pooled_vector_at_any_picture_size(tmp_path):
    small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.SiglipConfig(text_config=small, vision_config=small | {"image_size": 64})
    (model := transformers.SiglipModel(config).eval()).save_pretrained(tmp_path)
    picture = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    Image.fromarray(picture).save(tmp_path / "a.png")
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0] * 3, "image_std": [1] * 3}))
    (ours,) = ImageEncoder(ImageFeatures(backbone=str(tmp_path), pixels=32, grid=2), "cpu")([tmp_path / "a.png"])
    with torch.no_grad():
        theirs = model.vision_model(torch.tensor(picture).permute(2, 0, 1)[None] / 255, interpolate_pos_encoding=True)
    assert np.allclose(ours, torch.cat([theirs.pooler_output, theirs.last_hidden_state[0]]), atol=1e-5)


@pytest.mark.parametrize(("backbone", "width"), [("facebook/dinov2-small", 384), ("microsoft/resnet-50", 2048)])
def test_features_are_the_backbones_own_output_pooled(tmp_path, backbone, width):
    pixels = np.random.default_rng(0).integers(256, size=(112, 112, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    (ours,) = ImageEncoder(ImageFeatures(backbone=backbone, pixels=112, grid=2), "cpu")([tmp_path / "a.png"])
    x = (torch.tensor(pixels) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    with torch.no_grad():
        theirs = transformers.AutoModel.from_pretrained(model_folder(backbone))(x.permute(2, 0, 1)[None])
    hidden = theirs.last_hidden_state[0]
    top_right = hidden[:, :2, 2:].mean((1, 2)) if hidden.dim() == 3 else hidden[1:].view(8, 8, -1)[:4, 4:].mean((0, 1))
    assert ours.shape == (5, width)
    np.testing.assert_allclose(ours[[0, 2]], torch.stack([theirs.pooler_output.flatten(), top_right]), atol=2e-3)


@pytest.mark.parametrize("form", ["tsv", "hdf5", "npz"])
def test_region_features_in_every_form(tmp_path, form):
    regions = {str(n): np.random.default_rng(n).random((n, 2048), dtype=np.float32) for n in (10, 36, 100)}
    for number, (item, x) in enumerate(regions.items()):
        if form == "npz":
            np.savez_compressed(tmp_path / f"{item}.npz", **{"z": x.reshape(6, 6, -1)} if len(x) == 36 else {"feat": x})
        elif form == "hdf5":
            with h5py.File(tmp_path / "all.hdf5", "a") as file:
                file[f"{item}_features"] = x
        else:
            boxes, values = (base64.b64encode(array.tobytes()).decode() for array in (x[:, :4], x))
            with (tmp_path / f"train.tsv.{number % 2}").open("a") as file:
                file.write(f"{item}\t640\t480\t{len(x)}\t{boxes}\t{values}\r\n")
    source = tmp_path / "all.hdf5" if form == "hdf5" else tmp_path
    stored = store.write_store(tmp_path / "store", list(regions), lambda ids: read_regions(source, ids), {})
    assert isinstance(stored["10"], np.memmap)
    assert all(np.array_equal(stored[item], x) for item, x in regions.items())
    with pytest.raises(InputError, match="no features for 2 images: '7', '8'"):
        next(read_regions(source, ["10", "7", "8"]))


def test_region_files_are_never_unpickled(tmp_path):
    np.savez(tmp_path / "1.npz", feat=np.array([{"an": "object"}]))
    with pytest.raises(InputError, match="no plain array"):
        next(read_regions(tmp_path, ["1"]))


def test_extraction_goes_on_where_it_stopped_and_a_cut_store_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SAVE_SECONDS", -1)
    asked = []

    def extract(ids):
        asked.append(ids)
        for item in ids:
            if item == "3" and len(asked) == 1:
                raise KeyboardInterrupt
            yield item, np.full((int(item), 2), int(item))

    with pytest.raises(KeyboardInterrupt):
        store.write_store(tmp_path, list("1234"), extract, {})
    stored = store.write_store(tmp_path, list("1234"), extract, {})
    assert (asked[1], stored.values[:, 0].tolist()) == (["3", "4"], [1, 2, 2, 3, 3, 3, 4, 4, 4, 4])
    (tmp_path / store.VALUES).write_bytes(b"\0" * 8)
    with pytest.raises(InputError, match="incomplete"):
        store.FeatureStore(tmp_path)


@given(st.integers(0, 999), st.sampled_from(list(scenes.PLACES)), st.integers(1, 2))
def test_scene_captions_differ_and_are_true(seed, backdrop, count):
    rng = random.Random(seed)
    things = [(kind, rng.choice(list(COLOURS)), True) for kind in rng.sample(list(scenes.WORDS), count)]
    captions = scenes.describe_scene(backdrop, things, rng)
    assert len(set(captions)) == 5
    for words in (set(re.findall(r"\w+", text.lower())) for text in captions):
        assert {kind for kind, (names, *_) in scenes.WORDS.items() if words & set(names)} == {
            kind for kind, *_ in things
        }
        assert words & {*COLOURS, *scenes.SIZES[False]} <= {colour for _, colour, _ in things}


def test_composed_clips_match_their_captions_and_keep_the_folds_apart(tmp_path):
    """ESC-50's layout, with a pure tone for each class, so that what is heard can be checked."""
    pitches, rows = {"dog": 500, "rain": 2000, "rooster": 5000, "cow": 100}, ["filename,fold,target,category,esc10"]
    touch(tmp_path, "meta/esc50.csv")
    for kind, fold in ((kind, fold) for kind in pitches for fold in range(1, 6)):
        soundfile.write(
            tmp_path / f"{fold}-{kind}.wav", np.sin(2 * np.pi * pitches[kind] * np.arange(48_000) / 16_000), 16_000
        )
        rows.append(f"{fold}-{kind}.wav,{fold},0,{kind},{kind != 'cow'}")
    (tmp_path / "meta/esc50.csv").write_text("\n".join(rows))
    corpus, media = make_corpus(
        Data(layout="soundscapes", folder=".", items=(25, 4, 4), seconds=3), "audio", tmp_path, tmp_path / "out"
    )
    assert corpus.groupby("split").size().to_dict() == {"train": 25, "val": 20, "test": 20}
    for clip in corpus.itertuples():
        assert {name[0] for name in clip.sources.split()} <= {"train": set("123"), "val": {"4"}, "test": {"5"}}[
            clip.split
        ]
        spectra = np.abs(np.fft.rfft(read_samples(media / clip.file)[0].reshape(-1, 3200)))
        when = {kind: set(np.flatnonzero(spectra[:, hertz // 10] > 20)) for kind, hertz in pitches.items()}
        events = clip.tags.split()
        assert {kind for kind in when if when[kind]} == set(events)
        if len(events) == 2:
            in_sequence = bool(re.search("then|before|after|followed", clip.caption))
            assert (max(when[events[0]]) <= min(when[events[1]])) == in_sequence
            assert any(phrase.split("/")[0] in clip.caption.lower() for phrase in soundscapes.PHRASES[events[1]])
