"""Notebooks and scores made fit to share: without this machine's paths, and if need be without the data set."""

import ast
import gzip
import json
import re
from functools import cache
from pathlib import Path, PurePath

from bertcap.study.plan import Plan
from bertcap.system.storage import as_gzip

WITHHELD = "Left out, because this study's data may not be redistributed. The copy under work/ has this output."
PLACE = r"^(?:data_folder|regions|vectors|prepared|augmented|trained|results|cache|output) = "
PATHS = re.compile(rf'({PLACE}|(?<=: )(?="(?:/|[A-Z]:\\)))("(?:[^"\\]|\\.)*")', re.M)  # places, and absolute settings


def _shortened(found: re.Match[str]) -> str:
    return found[1] + json.dumps(".../" + PurePath(ast.literal_eval(found[2])).name.removesuffix(".partial"))


def shareable(notebook: Path, withhold_as_in: Path | None = None) -> bytes:
    """Given the notebook's source, the outputs of cells tagged `shows-data` are replaced by a note.

    The source's tags count too, since adding a tag does not execute a notebook again.
    """
    content, withheld = json.loads(notebook.read_text(encoding="utf-8")), set()
    if withhold_as_in:
        cells = content["cells"] + json.loads(withhold_as_in.read_text(encoding="utf-8"))["cells"]
        withheld = {cell.get("id") for cell in cells if "shows-data" in cell["metadata"].get("tags", [])}
    content["metadata"].pop("papermill", None)  # paths and times
    for number, cell in enumerate(content["cells"]):
        tags = cell["metadata"].get("tags", [])
        cell["metadata"] = {key: cell["metadata"][key] for key in cell["metadata"].keys() - {"papermill", "execution"}}
        if "injected-parameters" in tags:
            cell["source"] = PATHS.sub(_shortened, "".join(cell["source"])).splitlines(keepends=True)
            cell["id"] = f"injected-{number}"  # papermill's is random
        if cell.get("id") in withheld:
            cell["outputs"] = [{"output_type": "display_data", "data": {"text/plain": WITHHELD}, "metadata": {}}]
    return (json.dumps(content, indent=1, ensure_ascii=False, sort_keys=True) + "\n").encode()


def without_human_captions(scores: bytes, plan: Plan, modality: str) -> bytes:
    """A run's gzipped evaluation. A model can recite a human caption, which then is as much the data as any other."""
    data, folder = plan.study.parts[modality].data, plan.prepared[modality].places["data_folder"]
    if data.redistribute or not folder or data.layout == "soundscapes":  # whose captions are our own templates
        return scores
    from bertcap.data.withheld import withhold

    stored = json.loads(gzip.decompress(scores))
    evaluation = {key: value for key, value in stored.items() if key not in ("kind", "format")}
    shared = withhold(evaluation, _human_markers(plan, modality))
    return scores if shared == evaluation else as_gzip("evaluation", shared)


@cache
def _human_markers(plan: Plan, modality: str) -> set[str]:
    """Of the whole data set, whatever part of it the study uses."""
    from bertcap.data.layouts import layout_captions  # which brings pandas
    from bertcap.data.withheld import human_markers

    data, folder = plan.study.parts[modality].data, plan.prepared[modality].places["data_folder"]
    return human_markers(layout_captions(data, Path(folder)))
