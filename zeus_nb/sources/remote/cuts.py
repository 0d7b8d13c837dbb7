"""Works out whether a result may lack rows. A server caps every list, and often does not say so."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from zeus_nb.protocol.replies import Page, Pages
from zeus_nb.protocol.verbs import MAX_ROWS
from zeus_nb.sources.remote.plan import Plan, Stage, ancestors

_ONE_ROW_AN_ID = ("project", "enrich", "get", "order")


def reasons(plan: Plan, pages: Pages) -> tuple[str, ...]:
    """Why the shown steps, or any step that they were computed from, may be cut."""
    sizes = _sizes(plan, pages)
    names = [name for shown in plan.shown for name in (*ancestors(shown, plan.stages), shown)]
    found: list[str] = []
    for name in dict.fromkeys(names):
        stage = plan.stages[name]
        subject = f"Step {name} ({stage.step.verb})" if plan.verb == "pipeline" else plan.verb
        found += _own(stage, pages.steps.get(name, Page()), sizes.get(name), subject, _ids_given(stage, sizes))
    return tuple(found)


def is_in_order(stage: Stage, values: list[object]) -> bool:
    """Whether numbers came as `order_by` asked. A server that does not know the argument drops it silently."""
    numbers = [value for value in values if isinstance(value, int | float) and value == value]
    return all(a <= b for a, b in pairwise(numbers if stage.step.arguments.get("asc", True) else reversed(numbers)))


def _sizes(plan: Plan, pages: Pages) -> dict[str, int]:
    """A step that was not returned had as many rows as a step that only read its fields."""
    sizes = dict(pages.sizes)
    for name, stage in reversed(plan.stages.items()):
        keeps_count = stage.step.verb in _ONE_ROW_AN_ID and "limit" not in stage.step.arguments
        if keeps_count and name in sizes and len(stage.inputs) == 1:
            sizes.setdefault(stage.inputs[0], sizes[name])
    return sizes


def _ids_given(stage: Stage, sizes: Mapping[str, int]) -> int | None:
    ids = stage.step.arguments.get("ids")
    if isinstance(ids, list):
        return len(set(map(str, ids)))
    return sizes.get(stage.inputs[0]) if len(stage.inputs) == 1 and str(ids).endswith(("ids", "_keys")) else None


def _own(stage: Stage, page: Page, size: int | None, subject: str, ids_given: int | None) -> Iterator[str]:
    verb, arguments = stage.step.verb, stage.walk or stage.step.arguments
    if stage.is_count:
        if page.approximate:
            yield f"{subject} gave an estimate, not an exact count."
        return
    asked = arguments.get("limit", arguments.get("max_nodes"))
    limit = min(asked, MAX_ROWS) if isinstance(asked, int) else MAX_ROWS
    if arguments.get("strategy") == "hybrid" and arguments.get("where") and page.total is None:
        yield f"{subject} applies where to the nearest {MAX_ROWS} records only, so it may have missed matches."
    if size is None:
        if verb not in _ONE_ROW_AN_ID:
            yield f"The server did not say how many rows {subject} gave, so it may have been cut at {limit}."
    elif size == asked and (stage.is_top or verb == "order"):
        return
    elif page.total is not None and page.total > size:
        yield f"{subject} gave {size:,} of {page.total:,} rows. {_advice(size, limit)}".strip()
    elif page.truncated:
        yield f"{subject} gave {size:,} rows, and the server says that there are more. {_advice(size, limit)}".strip()
    elif verb in _ONE_ROW_AN_ID:
        if ids_given is not None and size < ids_given:
            yield f"{subject} gave rows for only {size:,} of its {ids_given:,} ids."
    elif size in (limit, MAX_ROWS) and (page.total is None or page.approximate):
        yield f"{subject} stopped at {size:,} rows, and there may be more. {_advice(size, limit)}"


def _advice(size: int, limit: int) -> str:
    if size == MAX_ROWS:
        return f"A Zeus server gives at most {MAX_ROWS}; a count, or order_by with a limit, is exact."
    return f"Raise limit, up to {MAX_ROWS}." if size == limit else ""
