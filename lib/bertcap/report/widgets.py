"""The tour's controls."""

import base64
import tempfile
from collections.abc import Callable, Mapping
from html import escape
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import numpy as np
import soundfile

from bertcap.analysis.frames import load_study
from bertcap.analysis.results import Results
from bertcap.augmentation.copies import make_copies
from bertcap.augmentation.edits import words_of
from bertcap.config.locations import example_places
from bertcap.config.settings import Augment, checked
from bertcap.data.corpus import item_files, item_ids, load_corpus
from bertcap.data.files import SUFFIXES, UNREAD
from bertcap.data.media import SAMPLE_RATE, read_samples
from bertcap.errors import InputError, Unavailable
from bertcap.metrics.tokenizer import FUNCTION_WORDS
from bertcap.report.attention import attention_figure
from bertcap.report.style import gallery, highlighted, png, side_by_side
from bertcap.system.download import fetch
from bertcap.system.storage import cache_folder, replacing
from bertcap.training.captioner import RunCaptioner, TrainedCaptioner, load_captioner

# A few real photos and recordings for the tour. Their owners' terms keep them out of bertcap, so they are fetched.

COCO = "http://images.cocodataset.org/val2014/COCO_val2014_{:012}.jpg"
ESC50 = "https://raw.githubusercontent.com/karolpiczak/ESC-50/master/audio/{}.wav"
SAMPLES = {  # none was in a shipped captioner's training split
    "image": {f"COCO photo {number}": COCO.format(number) for number in (6460, 3553, 1490, 42)},
    "audio": {
        "a dog, from ESC-10": ESC50.format("5-203128-A-0"),
        "a rooster, from ESC-10": ESC50.format("5-194930-A-1"),
        "a baby, from ESC-10": ESC50.format("5-151085-A-20"),
        "a chainsaw, from ESC-10": ESC50.format("5-170338-A-41"),
    },
}


def samples(modality: str) -> dict[str, Path | str]:
    """By name: a file, or the address of one. The first needs no network."""
    if modality == "image":
        import matplotlib  # which brings a photo that is in the public domain

        portrait = Path(matplotlib.get_data_path(), "sample_data/grace_hopper.jpg")
        return {"Grace Hopper (US Navy)": portrait, **SAMPLES[modality]}
    made = cache_folder() / "samples/ticking.wav"
    if not made.exists():
        with replacing(made) as temporary:
            soundfile.write(temporary, _ticking(), SAMPLE_RATE)
    return {"a synthesised clock": made, **SAMPLES[modality]}


def _ticking() -> np.ndarray:
    """Two short, ringing clicks a second, over a faint hiss."""
    time, rng = np.arange(5 * SAMPLE_RATE) / SAMPLE_RATE, np.random.default_rng(0)
    click = np.exp(-120 * (time % 0.5)) * (np.sin(2 * np.pi * 3000 * time) + rng.normal(0, 0.5, len(time)))
    return 0.3 * click + rng.normal(0, 0.002, len(time))


def sample_file(source: Path | str) -> Path:
    return source if isinstance(source, Path) else fetch(source, cache_folder() / "samples" / source.rpartition("/")[2])


RULES = {
    "the library's: a fixed count, never the same word": {"selection": "count", "draw": "top_k"},
    "the paper's: each word by chance, any word back": {"selection": "independent", "draw": "full"},
}
# The kernel hears of an upload only once it has arrived, so until then the browser itself must show that it is busy.
UPLOADING = (
    "<style>.uploading { visibility:hidden } .widget-hbox:has(.widget-upload:focus) .uploading { visibility:visible }"
    "</style><small class=uploading>A large file takes a while to arrive. Its name then appears in the list.</small>"
)
NARROW = "<style>@media (max-width:600px) { .beside td { display:block } .beside audio { width:60vw } }</style>"


def _problem(text: str) -> str:
    return f'<p style="color:#D55E00">{escape(text)}</p>'


def _live(controls: list[Any], render: Callable[[], str], beside: list[Any] | None = None) -> Any:
    """Controls above HTML that follows them. Bad input shows as its message."""
    shown = widgets.HTML()

    def update(_change: Any = None) -> None:
        shown.value = f'<p style="position:absolute">Working…</p><div style="visibility:hidden">{shown.value}</div>'
        answer = _problem("That failed. View ▸ Show Log Console gives the cause.")
        try:
            answer = render() + NARROW
        except InputError as error:
            answer = _problem(str(error))
        finally:
            shown.value = answer

    for control in [*controls, *(beside or [])]:
        control.layout.max_width = "98%"
    for control in controls:
        control.observe(update, "value")
    update()
    return widgets.VBox([widgets.HBox([*controls, *(beside or [])], layout={"flex_flow": "row wrap"}), shown])


def augmenter(model: str = "distilbert-base-uncased") -> Any:
    lazy = {"continuous_update": False}
    sentence = widgets.Text(
        "A brown dog is running across the wet sand.", description="caption", layout={"width": "95%"}, **lazy
    )
    method = widgets.Dropdown(options=[("BERT", "bert"), ("synonyms", "synonym")], description="method")
    rule = widgets.Dropdown(options=list(RULES), description="rule", layout={"width": "440px"})
    p = widgets.FloatSlider(0.3, min=0, max=1, step=0.05, description="p", **lazy)
    d = widgets.IntSlider(5, min=2, max=10, description="d", **lazy)
    seed = widgets.IntSlider(0, min=0, max=20, description="seed", **lazy)

    def render() -> str:
        settings = checked(Augment, method=method.value, p=p.value, d=d.value, model=model, **RULES[rule.value])
        words = [word.text.lower() for word in words_of(sentence.value)[0]]
        if not words:
            raise InputError("There is no word here to replace. Type an English sentence, and press Enter.")
        (copies,) = make_copies([sentence.value], settings, seed.value)
        rows = [
            (f"copy {n}" if n else "original", highlighted(sentence.value, copy.edits)) for n, copy in enumerate(copies)
        ]
        foreign = not "".join(words).isascii() or (len(words) > 3 and FUNCTION_WORDS.isdisjoint(words))
        note = ""
        if foreign:
            note = "This may not be English, which is all that the model and the thesaurus know."
        elif not any(copy.edits for copy in copies):
            note = "No word was replaced."
        return side_by_side(rows)._repr_html_() + f"<p>{note}</p>"

    return _live([sentence, method, rule, p, d, seed], render)


def shipped(name: str) -> Any:
    """A captioner that ships with bertcap, on real photos or sounds."""
    run = load_captioner(name)
    return _captioning({name: run}, samples(run.modality), run.modality)


def captioner(folder: Path, examples: dict[str, Any], modality: str, count: int = 12) -> Any:
    """Each arm of a study, on its test items."""
    study, runs = load_study(folder), {}
    names = study.arms.query("modality == @modality").set_index("arm")
    for arm in study.results.arms(modality):
        if arm.runs:
            name = "; ".join(filter(None, names.loc[arm.name, ["label", "amount"]]))
            runs[name] = load_captioner(study.results.run_folder(arm, next(iter(arm.runs))))
    corpus = load_corpus(Path(examples[modality]["prepared"]))
    files = item_files(corpus, Path(examples[modality]["media"]))
    return _captioning(runs, {name: files[name] for name in item_ids(corpus, "test")[:count]}, modality)


def of_study(folder: str) -> Any:
    """`captioner`, for each modality of the study in `folder`."""
    parts, examples = Results(Path(folder)).parts, example_places(Path(folder))
    if not examples.keys() >= parts.keys():
        text = f"{folder} has its scores, but its weights and data are not on this machine. Run that study here first."
        return widgets.HTML(escape(text))
    return widgets.VBox([captioner(Path(folder), examples, modality) for modality in parts])


def _captioning(runs: dict[str, RunCaptioner], files: Mapping[str, Path | str], modality: str) -> Any:
    """Each run's caption for one of the `files` or one of the user's, and one run's attention."""
    item = widgets.Dropdown(options=list(files.items()), description="photo" if modality == "image" else "sound")
    attending = {name: run for name, run in runs.items() if isinstance(run, TrainedCaptioner)}
    watched = widgets.Dropdown(options=list(attending), description="attention of")
    upload = widgets.FileUpload(accept=",".join(sorted(SUFFIXES[modality])), description="Your own")
    typed = widgets.Text(description="or its path", continuous_update=False)
    uploads = tempfile.TemporaryDirectory()  # goes when the controls do

    def offer(label: str, path: Path) -> None:
        with item.hold_trait_notifications():
            item.options = [*(option for option in item.options if option[1] != path), (label, path)]
        item.value = path

    def uploaded(_change: Any) -> None:
        for file in upload.value:
            suffix = Path(file["name"]).suffix.lower()
            end = suffix if suffix in UNREAD else ""
            path = Path(uploads.name, f"upload-{len(item.options)}{end}")  # the browser's name is only ever a label
            path.write_bytes(file["content"])
            offer(file["name"], path)

    def named(_change: Any) -> None:
        name = typed.value.strip().strip("\"'")  # "Copy as path" puts quotes around it
        if name:
            offer(name, Path(name).expanduser())

    def render() -> str:
        try:
            path = sample_file(item.value)
        except Unavailable:
            local = next(label for label, file in files.items() if isinstance(file, Path))
            item.label = local
            return f"<p>That sample could not be downloaded, so this is {escape(local)}.</p>{render()}"
        try:
            lines = [(f"{name}:", run.caption([path])[0]) for name, run in runs.items()]
        except InputError as error:
            raise InputError(str(error).replace(str(path), item.label)) from None
        if not attending:
            return gallery([(path, lines)], modality)._repr_html_()
        picture = base64.b64encode(png(attention_figure(attending[watched.value], path))).decode()
        attention = f'<img alt="attention" style="max-width:min(100%,900px)" src="data:image/png;base64,{picture}">'
        return gallery([(path, lines)], modality)._repr_html_() + _unheard(runs[watched.value], path) + attention

    upload.observe(uploaded, "value")
    typed.observe(named, "value")
    return _live([item, watched] if len(runs) > 1 else [item], render, [upload, typed, widgets.HTML(UPLOADING)])


def _unheard(run: RunCaptioner, path: Path) -> str:
    heard = run.features["settings"].get("seconds")
    if not heard:
        return ""
    waveform, rate = read_samples(path)
    if len(waveform) / rate <= heard + 0.5:
        return ""
    return f"<p>This clip lasts {len(waveform) / rate:.0f} seconds, and the captioner hears the first {heard:g}.</p>"
