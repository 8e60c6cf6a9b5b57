"""The tour's controls."""

import base64
import tempfile
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from bertcap.analysis.results import Results
from bertcap.augmentation.copies import make_copies
from bertcap.config.settings import Augment, checked
from bertcap.data.corpus import item_files, item_ids, load_corpus
from bertcap.data.files import SUFFIXES
from bertcap.errors import InputError
from bertcap.report.attention import attention_figure
from bertcap.report.media import gallery, highlighted, side_by_side
from bertcap.report.style import png
from bertcap.trained.captioner import load_captioner

RULES = {
    "the library's: a fixed count, never the same word": {"selection": "count", "draw": "top_k"},
    "the paper's: each word by chance, any word back": {"selection": "independent", "draw": "full"},
}


def _live(controls: list[Any], render: Callable[[], str], beside: list[Any] | None = None) -> Any:
    """Controls above HTML that follows them. Bad input shows as its message."""
    shown = widgets.HTML()

    def update(_change: Any = None) -> None:
        shown.layout.visibility = "hidden"
        try:
            shown.value = render()
        except InputError as error:
            shown.value = f'<p style="color:#D55E00">{escape(str(error))}</p>'
        finally:
            shown.layout.visibility = "visible"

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
        (copies,) = make_copies([sentence.value], settings, seed.value)
        rows = [
            (f"copy {n}" if n else "original", highlighted(sentence.value, copy.edits)) for n, copy in enumerate(copies)
        ]
        return side_by_side(rows)._repr_html_()

    return _live([sentence, method, rule, p, d, seed], render)


def captioner(folder: Path, examples: dict[str, Any], modality: str, count: int = 12) -> Any:
    """Each arm's caption for a test item or an uploaded file, and one arm's attention."""
    results = Results(folder)
    runs = {
        arm.title(): load_captioner(folder / "runs" / results.run_names[modality, arm.name, next(iter(arm.runs))])
        for arm in results.arms(modality)
        if arm.runs
    }
    corpus = load_corpus(Path(examples[modality]["prepared"]))
    files = item_files(corpus, Path(examples[modality]["media"]))
    noun = "picture" if modality == "image" else "sound"
    item = widgets.Dropdown(
        options=[(name, files[name]) for name in item_ids(corpus, "test")[:count]], description=noun
    )
    watched = widgets.Dropdown(options=list(runs), description="attention of")
    upload = widgets.FileUpload(accept=",".join(sorted(SUFFIXES[modality])), description="Your own")
    uploads = tempfile.TemporaryDirectory()  # goes when the controls do

    def uploaded(_change: Any) -> None:
        for file in upload.value:
            path = Path(uploads.name, f"upload-{len(item.options)}")  # the browser's name is only ever a label
            path.write_bytes(file.content)
            item.options, item.value = [*item.options, (file.name, path)], path

    def render() -> str:
        lines = [(f"{name}:", run.caption([item.value])[0]) for name, run in runs.items()]
        picture = base64.b64encode(png(attention_figure(runs[watched.value], item.value))).decode()
        attention = f'<img alt="attention" style="max-width:min(100%,900px)" src="data:image/png;base64,{picture}">'
        return gallery([(item.value, lines)], modality)._repr_html_() + attention

    upload.observe(uploaded, "value")
    return _live([item, watched], render, [upload])
