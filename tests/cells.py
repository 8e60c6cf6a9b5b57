"""Running a notebook's own cells in this process, which is much quicker than in a kernel."""

import json
import linecache

from bertcap.config.locations import HOME


def code_cells(number):
    """Each code cell's tags and source."""
    cells = json.loads(next(HOME.glob(f"notebooks/{number}_*.ipynb")).read_text(encoding="utf-8"))["cells"]
    return [(c["metadata"].get("tags", []), "".join(c["source"])) for c in cells if c["cell_type"] == "code"]


def run_notebook(number, edits=(), lessons=True, times=1, **parameters):
    """Returns its variables. Each cell runs so many `times`. `edits` are pairs of old and new text."""
    variables, cells = {}, code_cells(number)
    assert all(any(old in source for _, source in cells) for old, _ in edits)
    for tags, source in cells:
        for old, new in edits:
            source = source.replace(old, new)
        for _ in range(times if lessons or "teaching" not in tags else 0):
            name = f"<cell {hash(source)}>"
            linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name  # as IPython does
            exec(compile(source, name, "exec"), variables)
        if "parameters" in tags:
            variables |= parameters
    return variables
