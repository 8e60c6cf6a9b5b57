"""Ready vectors in each form, AudioSet's labels and features, standardising, and Hugging Face audio encoders."""

import tarfile

import h5py
import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from safetensors.torch import save_file

from bertcap import InputError
from bertcap.config.settings import AudioFeatures, Data, Features, Train
from bertcap.data import sources
from bertcap.data.audioset import read_labels, read_vggish
from bertcap.data.corpus import make_corpus
from bertcap.data.sources import vector_source
from bertcap.data.store import save_scale
from bertcap.features.backbones import SoundBackbone
from bertcap.features.ready import ready_features
from bertcap.study.cli import main
from bertcap.system.hub import model_folder
from bertcap.training.examples import Inputs
from toys import serving

CORPUS = pd.DataFrame(
    {"id": ["7", "8", "9"], "file": ["x/a.wav", "x/b.wav", "y/c.wav"], "split": ["train", "train", "test"]}
)
VALUES = np.arange(24, dtype=np.float32).reshape(3, 2, 4)


def write(tmp_path, form, names):
    arrays, path = dict(zip(names, VALUES, strict=True)), tmp_path / f"v.{form.split()[0]}"
    if form == "npz":
        np.savez(path, **arrays)
    elif form == "npz rows":
        np.savez(path, ids=names[::-1], features=np.pad(VALUES[::-1], ((0, 0), (0, 3), (0, 0))), lengths=[2] * 3)
    elif form == "safetensors":
        save_file({name: torch.tensor(x).bfloat16() for name, x in arrays.items()}, path)
    elif form == "folder":
        for name, x in arrays.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(path / f"{name}.npy", x[None])
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays if form == "h5" else {"ids": names, "features": VALUES})
    return path


def stored(path, layout="table", corpus=CORPUS, **settings):
    return ready_features(path, corpus, "audio", layout, Features(**{"vectors": "v"} | settings), path.parent / "store")


@pytest.mark.parametrize(
    "names", [["7", "8", "9"], ["x/a.wav", "x/b.wav", "y/c.wav"], ["a", "b", "c"], ["z/7", "z/8", "z/9"]]
)
@pytest.mark.parametrize("form", ["npz", "npz rows", "safetensors", "folder", "h5", "hdf5 rows"])
def test_every_form_gives_each_item_its_own_vectors(tmp_path, form, names):
    store = stored(write(tmp_path, form, names))
    np.testing.assert_array_equal([store[item] for item in CORPUS["id"]], VALUES)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"7": [1], "8": [1]}, "no vectors for 1 items: '9'"),
        ({"y/a.wav": [1], "x/b.wav": [1], "y/c.wav": [1]}, "no vectors for 1 items: '7'"),
        ({"ids": [7, 8, 9], "features": np.ones((2, 4))}, "3 ids, but features of shape"),
        ({"ids": [7, 8, 9, 9], "features": np.ones((4, 4))}, "more than once: '9'"),
        ({"ids": np.array([7, 8, "9"], object), "features": np.ones((3, 4))}, "Python objects"),
        ({"ids": [7, 8, 9], "features": np.ones((3, 2, 2, 2))}, r"not \(width,\) or \(rows, width\)"),
        ({"7": [1], "8": [1], "9": [np.nan]}, "not finite"),
        ({"7": [1], "8": [1], "9": [1, 2]}, r"not \(n, 1\)"),
        ({"7": [1], "8": [1], "9": ["x"]}, "not numbers"),
    ],
)
def test_unusable_vectors_are_refused_with_the_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "v.npz", **arrays)
    with pytest.raises(InputError, match=message):
        stored(tmp_path / "v.npz")


@pytest.mark.parametrize("name", ["v.npz", "v.safetensors", "v.h5", "v.pt"])
def test_a_damaged_or_unknown_file_is_refused(tmp_path, name):
    (tmp_path / name).write_text("not arrays at all")
    with pytest.raises(InputError, match=r"\.npz, \.safetensors or HDF5"):
        stored(tmp_path / name)


def test_standardising_uses_the_training_split_alone(tmp_path):
    store = stored(write(tmp_path, "npz", ["7", "8", "9"]), standardise=True)
    save_scale(store, CORPUS)
    train = VALUES[:2].reshape(-1, 4)
    expected = (VALUES - train.mean(0)) / train.std(0)
    np.testing.assert_allclose(Inputs(store, CORPUS, Train(), 0).arrays(list(CORPUS["id"])), expected, rtol=1e-6)


PUBLISHED = {
    "class_labels_indices.csv": 'index,mid,display_name\n0,/m/a,"Speech"\n1,/m/b,"Dog, hound"\n2,/t/c,"Rain"\n',
    "unbalanced_train_segments.csv": "# YTID, start_seconds, end_seconds, positive_labels\n"
    + "".join(f'-video{n:05}, 30.000, 40.000, "{"/m/a,/t/c" if n % 2 else "/m/b"}"\n' for n in range(7)),
    **{
        f"{split}.csv": "audiocap_id,youtube_id,start_time,caption\n"
        + "".join(f"{n},-video{n:05},30,Rain\n" for n in clips)
        for split, clips in {"train": (0, 1), "val": (2, 3), "test": (4, 5)}.items()
    },
}


def test_audiocaps_is_fetched_and_read_from_its_labels(tmp_path, monkeypatch):
    monkeypatch.setattr("bertcap.study.runner.run_study", lambda *_: None)
    with serving({name: text.encode() for name, text in PUBLISHED.items()}) as (address, _):
        local = [
            sources.Source(f"{address}/{source.gives}", source.gives) for source in sources.SOURCES["audiocaps_labels"]
        ]
        monkeypatch.setitem(sources.SOURCES, "audiocaps_labels", local)
        assert main(["fair_example", "--download", "--data", str(tmp_path)]) == 0
    folder, layout = tmp_path / "audiocaps", "audiocaps_labels"
    corpus, _ = make_corpus(Data(layout=layout, folder="."), "audio", folder, tmp_path)
    store = stored(vector_source("auto", layout, folder, []), layout, corpus)
    assert (store["-video00001"].tolist(), store["-video00004"].tolist()) == ([[1, 0, 0], [0, 0, 1]], [[0, 1, 0]])
    with pytest.raises(InputError, match="no labels for 1 clips: 'elsewhere'"):
        read_labels(folder, ["elsewhere"])


def test_the_real_labels_cover_audiocaps(real_data):
    corpus, _ = make_corpus(Data(layout="audiocaps_labels", folder="."), "audio", real_data / "audiocaps", None)
    assert corpus.groupby("split")["id"].nunique().to_dict() == {"train": 49_838, "val": 495, "test": 975}
    source = vector_source("auto", "audiocaps_labels", real_data / "audiocaps", [])
    assert np.mean([len(x) for _, x in read_labels(source, list(corpus["id"].unique()))]) == pytest.approx(
        2.7, abs=0.05
    )


@pytest.mark.parametrize("packed", [False, True])
def test_audiosets_own_shards_give_musiccaps_features(real_data, tmp_path, packed):
    corpus, _ = make_corpus(Data(layout="musiccaps", folder=".", held_out=0.15), "audio", real_data / "musiccaps", None)
    assert corpus["split"].value_counts().to_dict() == {"test": 2858, "train": 2264, "val": 399}
    shards = real_data / "formats/audioset_features"
    if packed:
        with tarfile.open(tmp_path / "features.tar.gz", "w:gz") as archive:
            archive.add(shards, "audioset_v1_embeddings")
    some = corpus[(corpus["split"] == "test") & corpus["id"].str.match("-[014]")]
    settings = AudioFeatures(vectors="auto")
    routes = {"a": tmp_path / "features.tar.gz" if packed else shards, "b": real_data / "musiccaps/vggish.npz"}
    a, b = (
        ready_features(path, some, "audio", "musiccaps", settings, tmp_path / name) for name, path in routes.items()
    )
    assert len(some) > 3
    assert all(np.array_equal(a[item], b[item]) for item in some["id"])
    assert (a.values.min(), a.values.max()) == pytest.approx((-2, 2))


def test_a_hand_built_shard_is_read_and_a_cut_one_refused(tmp_path):
    def field(number, content):
        size = bytes([len(content)]) if len(content) < 128 else bytes([len(content) & 127 | 128, len(content) >> 7])
        return bytes([number << 3 | 2]) + size + content

    frames = b"".join(field(1, field(1, field(1, bytes([value]) * 128))) for value in (0, 255))
    example = field(1, field(1, field(1, b"video_id") + field(2, field(1, field(1, b"ab")))))
    example += field(2, field(1, field(1, b"audio_embedding") + field(2, frames)))
    shard = len(example).to_bytes(8, "little") + bytes(4) + example + bytes(4)
    (tmp_path / "ab.tfrecord").write_bytes(shard)
    assert dict(read_vggish(tmp_path, ["ab"]))["ab"].tolist() == [[0] * 128, [255] * 128]
    (tmp_path / "ab.tfrecord").write_bytes(shard[:-9])
    with pytest.raises(InputError, match="damaged"):
        read_vggish(tmp_path, ["ab"])


def sound(tmp_path, seconds, rate=16_000):
    samples = np.sin(np.linspace(0, 60, round(seconds * rate)) ** 2).astype(np.float32) / 2
    soundfile.write(tmp_path / "s.wav", samples, rate, "FLOAT")
    return tmp_path / "s.wav", samples


def test_whispers_vectors_are_its_own_frames_of_the_sound_pooled(tmp_path):
    import transformers

    path, samples = sound(tmp_path, 3)
    (ours,) = SoundBackbone(AudioFeatures(backbone="openai/whisper-tiny", vectors_per_second=2), "cpu")([path])
    folder = model_folder("openai/whisper-tiny")
    inputs = transformers.WhisperFeatureExtractor.from_pretrained(folder)(
        samples, sampling_rate=16_000, return_tensors="pt"
    )
    with torch.no_grad():
        frames = transformers.WhisperModel.from_pretrained(folder).encoder(inputs.input_features).last_hidden_state[0]
    np.testing.assert_allclose(ours, frames[:150].view(6, 25, 384).mean(1), atol=2e-3)


@pytest.mark.parametrize("kind", ["Wav2Vec2", "AST", "Clap"])
def test_other_encoders_give_vectors_in_step_with_the_sounds_length(tmp_path, kind):
    import transformers

    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    sizes = {
        "Wav2Vec2": small | {"conv_dim": [8] * 7},
        "AST": small,
        "Clap": {
            "text_config": small,
            "audio_config": {"depths": [1] * 4, "patch_embeds_hidden_size": 32, "hidden_size": 256},
        },
    }[kind]
    getattr(transformers, f"{kind}Model")(getattr(transformers, f"{kind}Config")(**sizes)).save_pretrained(tmp_path)
    getattr(transformers, f"{kind}FeatureExtractor")(
        **{"truncation": "rand_trunc"} if kind == "Clap" else {}
    ).save_pretrained(tmp_path)
    encoder = SoundBackbone(AudioFeatures(backbone=str(tmp_path), seconds=12, vectors_per_second=2), "cpu")
    assert [len(next(encoder([sound(tmp_path, seconds, 22_050)[0]]))) for seconds in (0.01, 3, 15)] == [1, 6, 24]


def test_audiosets_archive_is_preferred_to_the_folder_that_it_unpacks_to(tmp_path):
    (tmp_path / "audioset_v1_embeddings").mkdir()
    (tmp_path / "features.tar.gz").touch()
    assert vector_source("auto", "musiccaps", tmp_path, []).name == "features.tar.gz"
