import hashlib
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from torch.nn import functional as F

from bertcap import InputError, load_captioner
from bertcap.config.settings import AudioFeatures
from bertcap.data.media import read_sound
from bertcap.data.store import pad_features
from bertcap.features.sounds import SoundEncoder
from bertcap.models.bert_decoder import BertCaptioner, BertShape
from bertcap.models.cnn10 import CNN10, load_panns, log_mel, mel_spectrogram, spec_augment
from bertcap.system import hub
from toys import serving


def official_layout():
    """Random weights under the keys and shapes of Cnn10_mAP=0.380.pth."""
    torch.manual_seed(0)
    weights = {f"spectrogram_extractor.stft.conv_{part}.weight": torch.zeros(513, 1, 1024) for part in ("real", "imag")}
    weights |= {
        "logmel_extractor.melW": torch.zeros(513, 64),
        "fc1.weight": torch.zeros(512, 512),
        "fc1.bias": torch.zeros(512),
    }
    weights |= {"fc_audioset.weight": torch.zeros(527, 512), "fc_audioset.bias": torch.zeros(527)}
    norms = {"bn0": 64}
    for n, (inputs, outputs) in enumerate([(1, 64), (64, 128), (128, 256), (256, 512)], 1):
        for k, channels in ((1, inputs), (2, outputs)):
            weights[f"conv_block{n}.conv{k}.weight"] = torch.randn(outputs, channels, 3, 3) / (9 * channels) ** 0.5
            norms[f"conv_block{n}.bn{k}"] = outputs
    for name, size in norms.items():
        weights |= {f"{name}.{key}": torch.rand(size) + 0.5 for key in ("weight", "running_var")}
        weights |= {f"{name}.{key}": torch.randn(size) / 10 for key in ("bias", "running_mean")}
        weights[f"{name}.num_batches_tracked"] = torch.tensor(7)
    return {"iteration": 1, "model": weights, "sampler": {"indexes": [np.arange(5)], "pointer": np.int64(3)}}


def test_the_front_end_meets_the_check_values():
    filters = mel_spectrogram(512).mel_scale.fb
    assert filters.shape == (513, 64)
    assert filters.sum().item() == pytest.approx(2.048126, abs=1e-5)
    assert filters.max().item() == pytest.approx(0.0181495, abs=1e-6)
    sine = log_mel(
        0.5 * torch.sin(2 * torch.pi * 1000 * torch.arange(320_000, dtype=torch.float64) / 32_000).float(), 320
    )
    assert sine.shape == (1001, 64)
    assert (sine[500].argmax().item(), sine[500].max().item()) == (17, pytest.approx(23.665, abs=1e-3))
    assert log_mel(torch.zeros(32_000)).unique().tolist() == [-100]


def test_spec_augment_masks_stripes_within_the_clip():
    torch.manual_seed(0)
    masked = spec_augment(torch.ones(200, 300, 64), torch.tensor([300, 20] * 100)) == 0
    frames, bands = masked.all(2), masked.all(1)
    assert torch.equal(masked, frames[:, :, None] | bands[:, None])
    assert 100 < frames[::2].sum(1).max() <= 2 * 63
    assert 10 < bands.sum(1).max() <= 2 * 7
    assert not frames[1::2, 20:].any()


def test_sizes_are_the_papers():
    model = BertCaptioner(BertShape(30_522, layers=2, width=128, heads=2, feed_forward=512), 64, CNN10())
    assert sum(p.numel() for p in model.trunk.parameters()) == 4_686_272
    assert sum(p.numel() for p in model.parameters()) == 9_563_898


@pytest.mark.parametrize("zipped", [True, False])
@torch.no_grad()
def test_a_checkpoint_in_the_official_layout_loads_and_computes_as_described(tmp_path, zipped):
    saved, trunk, x = official_layout(), CNN10().eval(), torch.randn(1, 50, 64)
    torch.save(saved, tmp_path / "cnn10.pth", _use_new_zipfile_serialization=zipped)
    load_panns(trunk, tmp_path / "cnn10.pth")
    weights = saved["model"]

    def norm(y, name):
        return F.batch_norm(y, *(weights[f"{name}.{key}"] for key in ("running_mean", "running_var", "weight", "bias")))

    y = norm(x[:, None].transpose(1, 3), "bn0").transpose(1, 3)
    for n in range(1, 5):
        for k in (1, 2):
            y = norm(F.conv2d(y, weights[f"conv_block{n}.conv{k}.weight"], padding=1), f"conv_block{n}.bn{k}").relu()
        y = F.avg_pool2d(y, 2)
    torch.testing.assert_close(trunk(x, torch.ones(1, 50, dtype=torch.bool))[0], y.mean(3).mT, atol=1e-4, rtol=1e-4)


def test_pickled_code_is_not_run_and_absent_weights_are_an_error(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": {}, "sampler": MakesAFolder()}, tmp_path / "code.pth")
    torch.save({"model": {"bn0.weight": torch.ones(64)}}, tmp_path / "half.pth")
    for name, message in [("code", "not loaded"), ("half", "not a CNN10"), ("absent", "do not exist")]:
        with pytest.raises(InputError, match=message):
            load_panns(CNN10(), tmp_path / f"{name}.pth")
    assert not (tmp_path / "ran").exists()


def test_the_official_weights_are_downloaded_and_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("BERTCAP_CACHE", str(tmp_path))
    with serving({"w": b"weights"}) as (address, _):
        monkeypatch.setattr(hub, "URL", f"{address}/w")
        with pytest.raises(InputError, match=r"checksum.*audio\.features\.weights"):
            hub.panns_file("official")
        monkeypatch.setattr(hub, "CHECKSUM", f"md5:{hashlib.md5(b'weights').hexdigest()}")
        assert hub.panns_file("official").read_bytes() == b"weights"


@torch.no_grad()
def test_padding_a_clip_changes_nothing():
    torch.manual_seed(0)
    trunk, clips = CNN10(4).eval(), [torch.randn(frames, 64).numpy() for frames in (16, 47, 90)]
    for name, tensor in trunk.state_dict().items():
        if name.endswith("bias"):
            tensor.fill_(0.3)
    together, mask = trunk(*map(torch.from_numpy, pad_features(clips)))
    for clip, vectors, real in zip(clips, together, mask, strict=True):
        torch.testing.assert_close(vectors[real], trunk(*map(torch.from_numpy, pad_features([clip])))[0][0])


@pytest.mark.parametrize(("suffix", "rate"), [("wav", 44_100), ("flac", 8_000), ("ogg", 22_050), ("mp3", 48_000)])
def test_any_format_and_rate_gives_the_same_pitch(tmp_path, suffix, rate):
    tone = 0.5 * np.sin(2 * np.pi * 1000 * np.arange(rate) / rate)
    soundfile.write(tmp_path / f"a.{suffix}", np.column_stack([tone, 0 * tone]), rate)
    sound = read_sound(tmp_path / f"a.{suffix}")
    assert len(sound) == 32_000
    assert np.abs(np.fft.rfft(sound)).argmax() == 1000
    assert sound.std() == pytest.approx(0.25 / 2**0.5, rel=0.05)


def test_very_short_long_and_silent_clips_give_vectors(tmp_path):
    paths = [tmp_path / f"{n}.wav" for n in range(3)]
    for path, seconds in zip(paths, (0.2, 30, 0.001), strict=True):
        soundfile.write(path, np.zeros(round(16_000 * seconds)), 16_000)
    vectors = list(SoundEncoder(AudioFeatures(channels=4), CNN10(4))(paths))
    assert [len(clip) for clip in vectors] == [1, 117, 1]
    assert all(np.isfinite(clip).all() for clip in vectors)


def test_the_shipped_captioner_hears_the_whole_clip_and_makes_nothing_of_silence(tmp_path):
    captioner, noise = load_captioner("esc10-sounds"), np.random.default_rng(0).normal(0, 0.1, 30 * 16_000)
    for name, samples in {"long": noise, "short": noise[:50], "silent": np.zeros(16_000)}.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 16_000)
    assert len(next(captioner.encoder([tmp_path / "long.wav"]))) == 30 * 32_000 // 512 // 16
    table = captioner.caption_files(tmp_path)
    assert list(map(bool, table["caption"])) == [True, False, False]
    assert ("too short" in table["problem"][1], "is silent" in table["problem"][2]) == (True, True)
    with pytest.raises(InputError, match="is silent"):
        captioner.caption(tmp_path / "silent.wav")


def test_a_sound_after_the_tenth_second_is_named(real_data, tmp_path):
    clips = pd.read_csv(real_data / "esc10/esc10.csv").query("fold == 5").groupby("category")["file"].first()
    rain, saw = (
        read_sound(next((real_data / "esc10").rglob(Path(clips[kind]).stem + ".*"))) for kind in ("Rain", "Chainsaw")
    )
    soundfile.write(tmp_path / "both.wav", np.concatenate([rain] * 2 + [saw] * 4), 32_000)
    assert "saw" in load_captioner("esc10-sounds").caption(tmp_path / "both.wav")[0]
