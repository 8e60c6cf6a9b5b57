"""Handing the stages to Dask: its local scheduler, or a cluster that shares our file system."""

import operator
import pickle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from bertcap.errors import InputError, Unavailable
from bertcap.study.stage import Stage
from bertcap.study.stages import Options, Outcome, run_stage

Finished = Callable[[Stage, Outcome], None]


def run_graph(
    todo: list[Stage], kept: dict[Stage, Outcome], options: Options, finished: Finished
) -> dict[Stage, Outcome]:
    """Run `todo`, calling `finished` as each stage ends. `kept` are the outcomes of the stages that need not run."""
    from dask.task_spec import Task, TaskRef

    def given(value: Any) -> Any:
        """A cluster's scheduler unpickles the graph, and need not have bertcap, so our objects pass it as bytes."""
        return Task(None, pickle.loads, pickle.dumps(value)) if options.scheduler else value

    graph = {}
    for stage in todo:
        earlier = [given(kept[before]) if before in kept else TaskRef(before.key) for before in stage.inputs.values()]
        graph[stage.key] = Task(stage.key, operator.call, given(partial(run_stage, stage, options)), *earlier)
    by_key = {stage.key: stage for stage in todo}
    outcomes: dict[Stage, Outcome] = {}

    def report(key: Any, outcome: Outcome) -> None:
        outcomes[by_key[key]] = outcome
        finished(by_key[key], outcome)

    if options.scheduler:
        _on_cluster(graph, options.scheduler, report)
    else:
        _locally(graph, options.jobs, report, {stage.key for stage in todo if stage.shares_predictions})
    return outcomes


def _locally(graph: dict[str, Any], jobs: int, report: Callable[..., None], rivals: set[str]) -> None:
    """In the graph's order, except that while one of the `rivals` runs, the others yield to any other work."""
    import dask.threaded
    from dask.callbacks import Callback

    from bertcap.study import kernels

    turns = {key: -turn for turn, key in enumerate(graph)}

    def in_order(_graph: Any, state: dict[str, Any]) -> None:
        later = set() if rivals.isdisjoint(state["running"]) else rivals
        state["ready"].sort(key=lambda key: (key not in later, turns[key]))  # Dask takes the last

    def after(key: Any, outcome: Outcome, _graph: Any, state: dict[str, Any], _worker: Any) -> None:
        report(key, outcome)
        in_order(_graph, state)

    kernels.stopping.clear()
    ordering = Callback(start_state=in_order, pretask=lambda _key, *rest: in_order(*rest), posttask=after)
    with ThreadPoolExecutor(jobs, initializer=kernels.leave_signals_to_main_thread) as pool, ordering:
        try:
            dask.threaded.get(graph, list(graph), pool=pool)
        except BaseException:
            kernels.stop_kernels()
            raise


def _on_cluster(graph: dict[str, Any], address: str, report: Callable[..., None]) -> None:
    try:
        import distributed
    except ImportError:
        raise Unavailable("--scheduler needs Dask's distributed package: pip install distributed") from None
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        for future in distributed.as_completed(client.get(graph, list(graph), sync=False)):
            try:
                outcome = future.result()
            except Exception as error:  # whatever went wrong on the worker, the other stages go on
                outcome = Outcome("failed", message=f"on the cluster: {type(error).__name__}: {error}")
            report(future.key, outcome)
