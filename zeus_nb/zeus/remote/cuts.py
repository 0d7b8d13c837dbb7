"""Works out whether a result may lack rows. A server caps every list, and often does not say so."""

from collections.abc import Mapping
from itertools import pairwise

from zeus_nb.zeus.protocol.replies import PipelineReply, ResultPage
from zeus_nb.zeus.protocol.verbs import MAX_ROWS
from zeus_nb.zeus.remote.plan import CallPlan, PlannedStep, ancestors

_ONE_ROW_AN_ID = ("project", "enrich", "get", "order")


def reasons_cut(plan: CallPlan, pages: PipelineReply) -> tuple[str, ...]:
    """Why the shown steps, or any step that they were computed from, may be cut."""
    sizes = _sizes(plan, pages)
    names = [name for shown in plan.shown for name in (*ancestors(shown, plan.stages), shown)]
    found: list[str] = []
    for name in dict.fromkeys(names):
        stage = plan.stages[name]
        subject = f"Step {name} ({stage.step.verb})" if plan.verb == "pipeline" else plan.verb
        if reason := _why_cut(stage, pages.steps.get(name, ResultPage()), sizes.get(name), _ids_given(stage, sizes)):
            found.append(f"{subject} {reason}")
    return tuple(found)


def is_in_order(stage: PlannedStep, values: list[object]) -> bool:
    """Whether numbers came as `order_by` asked. A server that does not know the argument drops it silently."""
    numbers = [value for value in values if isinstance(value, int | float) and value == value]
    return all(a <= b for a, b in pairwise(numbers if stage.step.arguments.get("asc", True) else reversed(numbers)))


def _sizes(plan: CallPlan, pages: PipelineReply) -> dict[str, int]:
    """A step that was not returned had as many rows as a step that only read its fields."""
    sizes = dict(pages.sizes)
    for name, stage in reversed(plan.stages.items()):
        keeps_count = stage.step.verb in _ONE_ROW_AN_ID and "limit" not in stage.step.arguments
        if keeps_count and name in sizes and len(stage.inputs) == 1:
            sizes.setdefault(stage.inputs[0], sizes[name])
    return sizes


def _ids_given(stage: PlannedStep, sizes: Mapping[str, int]) -> int | None:
    ids = stage.step.arguments.get("ids")
    if isinstance(ids, list):
        return len(set(map(str, ids)))
    return sizes.get(stage.inputs[0]) if len(stage.inputs) == 1 and str(ids).endswith(("ids", "_keys")) else None


def _why_cut(stage: PlannedStep, page: ResultPage, size: int | None, ids_given: int | None) -> str | None:
    """What is amiss with one step, worded to follow its name."""
    if stage.is_count:
        return "gave an estimate, not an exact count." if page.approximate else None
    verb, arguments = stage.step.verb, stage.walk or stage.step.arguments
    asked = arguments.get("limit", arguments.get("max_nodes"))
    limit = min(asked, MAX_ROWS) if isinstance(asked, int) else MAX_ROWS
    if size is None:
        return None if verb in _ONE_ROW_AN_ID else f"may have been cut at {limit} rows: the server did not say."
    if size == asked and (stage.is_top or verb == "order") and page.raw.get("status") != "partial":
        return None
    if stage.keep and size > stage.keep and not stage.is_sorted:
        return f"was limited to the first {stage.keep:,} of {size:,} rows."
    if page.total is not None and page.total > size and arguments.get("return") != "selectivity":
        return f"gave {size:,} of {page.total:,} rows.{_advice(size, limit)}"
    if page.truncated:
        return f"gave {size:,} rows, and the server says that there are more.{_advice(size, limit)}"
    if verb in _ONE_ROW_AN_ID:
        return f"gave rows for only {size:,} of its {ids_given:,} ids." if size < (ids_given or 0) else None
    if size in (limit, MAX_ROWS) and (page.total is None or page.approximate):
        return f"stopped at {size:,} rows, and there may be more.{_advice(size, limit)}"
    if arguments.get("strategy") == "hybrid" and arguments.get("where"):
        return f"applies where to the nearest {MAX_ROWS} records only, so it may have missed matches."
    return None


def _advice(size: int, limit: int) -> str:
    if size == MAX_ROWS:
        return f" A Zeus server gives at most {MAX_ROWS}; a count, or order_by with a limit, is exact."
    return f" Raise limit, up to {MAX_ROWS}." if size == limit else ""
