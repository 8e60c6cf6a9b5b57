"""A sweep's points, and a study's claims repeated over them."""

from itertools import product
from typing import Any

from bertcap.config.schema import Claim, Grid, Part, Point, Points, Study
from bertcap.config.settings import Settings
from bertcap.config.validation import validated
from bertcap.errors import InputError, listing


class _Search(Settings):
    tune: Grid


def combinations(grid: dict[str, tuple[Any, ...]]) -> list[Point]:
    """Every choice of one value per key. An empty grid has one, which sets nothing."""
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def sweep_points(part: Part, where: str) -> list[tuple[Point, dict[str, tuple[Any, ...]]]]:
    """Each point, with the search that it has of its own. A sweep is a grid, or a list of points."""
    if isinstance(part.sweep, dict):
        if empty := [key for key, values in part.sweep.items() if not isinstance(values, list) or not values]:
            raise InputError(f"{where}.sweep.{empty[0]}: should be a list of values")
        rows = combinations(part.sweep)
    else:
        rows = part.sweep or [{}]
    points = [{key: value for key, value in row.items() if key != "tune"} for row in rows]
    if any(point.keys() != points[0].keys() for point in points):
        raise InputError(f"{where}.sweep: every point needs a value for the same keys; null is the default")
    points = [{key: point[key] for key in points[0]} for point in points]
    if len({at_point("", point) for point in points}) < len(points):
        raise InputError(f"{where}.sweep: a point stands twice")
    searches = [validated(_Search, {"tune": row.get("tune")}, f"{where}.sweep").tune for row in rows]
    return list(zip(points, searches, strict=True))


def at_point(name: str, point: Point) -> str:
    """What an arm or a claim is called at one point of a sweep: `bert@2000`."""
    values = ("all" if value is None else str(value) for value in point.values())
    return f"{name}@{','.join(values)}" if point else name


def chosen_points(at: Points | None, points: list[Point], where: str) -> list[Point]:
    """Those of a sweep's points that `at` names."""
    for wanted in at or ():
        if not wanted or not any(wanted.items() <= point.items() for point in points):
            known = f"its points are {listing(points)}" if points[0] else "the section has none"
            raise InputError(f"{where}.at: {wanted} is no point of the sweep; {known}")
    return [point for point in points if at is None or any(wanted.items() <= point.items() for wanted in at)]


def resolve_claims(study: Study) -> dict[str, dict[str, Claim]]:
    """By modality: each claim at every point where all its arms run."""
    claims: dict[str, dict[str, Claim]] = {}
    for modality, part in study.parts.items():
        claims[modality], points = {}, [point for point, _ in sweep_points(part, modality)]
        runs_at = {name: chosen_points(a.at, points, f"{modality}.arms.{name}") for name, a in part.arms.items()}
        for name, claim in part.claims.items():
            where = f"{modality}.claims.{name}"
            shared = [point for point in points if all(point in runs_at[arm] for arm in claim.arm + claim.over)]
            if not shared:
                raise InputError(f"{where}: its arms run together at no point of the sweep")
            tested = chosen_points(claim.at, shared, where)
            for point in shared:
                sides = {side: tuple(at_point(arm, point) for arm in getattr(claim, side)) for side in ("arm", "over")}
                here = {"primary": claim.primary and point in tested, "at": (point,) if point else None}
                claims[modality][at_point(name, point)] = claim.model_copy(update=sides | here)
    return claims
