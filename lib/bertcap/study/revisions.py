"""One revision of each Hugging Face model for a whole study, whatever the cache takes up in the meantime."""

from pathlib import Path

from bertcap.study.stage_records import RECORD, STARTED
from bertcap.system.storage import read_json_if_whole


def earlier_revisions(work: Path, kept: Path | None) -> dict[str, str]:
    """Those of the newest stages in `work`; or before those, of the runs in the results folder that are `kept`."""
    revisions: dict[str, str] = {}
    paths = [*work.glob(f"*/{RECORD}"), *work.glob(f"*/{STARTED}")]
    for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns):
        revisions |= (read_json_if_whole(path, "record") or {}).get("revisions", {})
    for path in sorted(kept.glob(f"*/*/{RECORD}")) if kept else []:
        for stage in (read_json_if_whole(path, "record") or {}).get("stages", {}).values():
            revisions |= stage.get("revisions", {})
    return revisions
