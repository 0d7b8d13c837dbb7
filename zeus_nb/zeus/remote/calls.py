"""Runs one verb on a Zeus server, and gives its rows as a Table that knows whether it is whole."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from zeus_nb.core.json_values import JsonObject, compact_json, mapping
from zeus_nb.core.schema import Schema, TableSchema
from zeus_nb.core.table import Table
from zeus_nb.errors import VerbError
from zeus_nb.zeus.protocol.verbs import (
    VERBS,
    PipelineStep,
    as_json,
    nearest,
    references,
    shown,
    stack_steps,
    unknown_type,
    validate,
)
from zeus_nb.zeus.remote.api import ZeusReply
from zeus_nb.zeus.remote.catalogs import LoadedCatalog
from zeus_nb.zeus.remote.plan import CallPlan, PlannedStep, field_names, is_in_order, plan_call, reasons_cut
from zeus_nb.zeus.remote.replies import (
    Columns,
    PipelineReply,
    Redact,
    ResultPage,
    all_keys,
    doc_key,
    field_columns,
    held_fields,
    identities,
    mixed_table,
    node_id,
    read_pipeline,
    read_result,
    record_fields,
    row_types,
    to_table,
    type_of,
    unreadable,
    with_columns,
    with_fields,
)

Post = Callable[[str, JsonObject], Awaitable[ZeusReply]]
"""Sends a verb with its arguments."""

# Above this, building the columns would hold up the loop.
_SMALL_ROWS = 2_000
_NO_LISTS = ("describe", "explain", "analyze", "return")


@dataclass(frozen=True)
class _StepRows:
    """The rows of one step."""

    data: pa.Table
    table: TableSchema | None = None


class VerbCall:
    """One call of a verb: it is checked, rewritten and sent, and its reply becomes a Table."""

    def __init__(self, post: Post, loaded: LoadedCatalog, redact: Redact) -> None:
        self._post = post
        self._schema = loaded.schema
        self._offered = loaded.offered
        self._redact = redact
        self._request_ids: list[str] = []
        self._cut: list[str] = []
        self._notes: list[str] = []

    async def run(self, verb: str, arguments: JsonObject) -> Table:
        """Make the call. Raises VerbError if the call is at fault, and ServerError if the server is."""
        if verb not in VERBS and verb in self._offered:
            raise VerbError(f"{verb} is in the catalog, but a Zeus server does not run it as a verb. Use another.")
        arguments = self._validated(verb, arguments)
        try:
            part = await (self._document if verb in _NO_LISTS else self._listed)(verb, arguments)
        except VerbError as error:
            error.request_id = error.request_id or next(reversed(self._request_ids), None)
            raise
        return Table(
            part.data,
            cut=tuple(dict.fromkeys(self._cut)),
            notes=tuple(dict.fromkeys(self._notes)),
            entity_type=part.table.name if part.table else None,
            request_ids=tuple(self._request_ids),
        )

    def _validated(self, verb: str, arguments: JsonObject) -> JsonObject:
        """The checked arguments. Those that the catalog offers and this client does not know pass unchecked."""
        if verb not in VERBS or not isinstance(arguments, dict):
            return validate(verb, arguments)
        newer = (arguments.keys() - VERBS[verb].shapes.keys() - {"rewind", "offset"}) & self._offered.get(verb, set())
        checked = validate(verb, {name: value for name, value in arguments.items() if name not in newer})
        return checked | {name: as_json(arguments[name], verb) for name in newer}

    async def _send(self, verb: str, arguments: JsonObject) -> object:
        success = await self._post(verb, arguments)
        self._request_ids += filter(None, [success.request_id])
        return success.body

    async def _document(self, verb: str, arguments: JsonObject) -> _StepRows:
        body = await self._send(verb, arguments)
        page = read_result({} if body is None and verb == "return" else body, verb, self._redact)
        if page.truncated:
            self._cut.append(f"The server gave only a part of the result of {verb}.")
        return _StepRows(_raw_table(page))

    async def _listed(self, verb: str, arguments: JsonObject) -> _StepRows:
        plan = plan_call(verb, arguments, self._schema, pipelines="pipeline" in self._offered)
        body = await self._send(plan.sent_verb, plan.body)
        if plan.sent_verb == "pipeline":
            pages = read_pipeline(body, list(plan.stages), verb, self._redact)
        else:
            page = read_result(body, verb, self._redact)
            pages = PipelineReply({"found": page}, {"found": page.size})
        _check_empty_steps(plan, pages, self._schema)
        self._cut += reasons_cut(plan, pages)
        parts = {name: await self._part(plan, pages, name) for name in plan.shown}
        if len(parts) == 1:
            return parts[plan.shown[0]]
        return _StepRows(stack_steps({name: part.data for name, part in parts.items()}))

    async def _part(self, plan: CallPlan, pages: PipelineReply, name: str) -> _StepRows:
        stage, page, filled = plan.stages[name], pages.steps.get(name), pages.steps.get(plan.fillers.get(name, ""))
        if not (page := page or filled):
            raise unreadable(plan.verb, f"no result for the step {name}" if plan.verb == "pipeline" else "no result")
        if stage.is_count:
            if page.total is None:
                raise unreadable(plan.verb, "no count")
            return _StepRows(pa.table({"count": pa.array([page.total], pa.int64())}), stage.table)
        if stage.step.arguments.get("return") == "selectivity" and "selectivity" in page.raw:
            share: Columns = {"count": [page.total], "selectivity": [page.raw["selectivity"]]}
            return _StepRows(to_table(share, None, self._schema), stage.table)
        if stage.step.verb == "analyze" or stage.step.arguments.get("return") == "selectivity":
            return _StepRows(_raw_table(page))
        if not page.is_list:
            raise unreadable(plan.verb, "no list of rows")
        table = stage.table or type_of(page, self._schema)
        if stage.is_thin and page.rows and filled is None:
            filled = await self._fill(stage, page, table)
        self._note_missing(stage, page, filled)
        page = page.first(stage.keep)
        if len(page.rows) < _SMALL_ROWS:
            return _StepRows(self._table(stage, page, filled, table), table)
        return _StepRows(await asyncio.to_thread(self._table, stage, page, filled, table), table)

    async def _fill(self, stage: PlannedStep, page: ResultPage, table: TableSchema | None) -> ResultPage | None:
        """Read the fields of thin rows with a second request."""
        ids = [str(node_id(row) or doc_key(row)) for row in page.rows]
        arguments = {"ids": ids, "fields": field_names(table) if table else ["*"]}
        try:
            return read_result(await self._send("project", arguments), "project", self._redact)
        except VerbError as error:
            self._notes.append(f"The rows of {stage.step.verb} only identify their records, since {error.safe}")
            return None

    def _note_missing(self, stage: PlannedStep, page: ResultPage, filled: ResultPage | None) -> None:
        if page.missing:
            self._notes.append(f"{stage.step.verb}: no record was found for {page.missing:,} of the ids.")
        if filled and len(filled.rows) < len(page.rows):
            lost = len(page.rows) - len(filled.rows)
            self._cut.append(f"The server could not read the fields of {lost:,} of the {len(page.rows):,} records.")

    def _table(
        self, stage: PlannedStep, page: ResultPage, filled: ResultPage | None, table: TableSchema | None
    ) -> pa.Table:
        records = with_fields(page, filled) if filled and filled is not page else page.rows
        holders = list(map(record_fields, records)) if stage.step.verb == "get" else records
        fields = _asked_fields(stage, table if filled else None)
        types = [] if table else row_types(page, self._schema)
        if len(set(types)) > 1:
            data, added = mixed_table(holders, types, fields, self._schema), {"entity_type": list[object](types)}
        else:
            columns = field_columns(holders, held_fields(holders, table) if fields is None else fields)
            data, added = to_table(columns, table, self._schema), {}
        self._check_absent_fields(data.column_names, holders, table)
        key = str(stage.step.arguments.get("order_by", "")).removeprefix("field:")
        if stage.is_top and not is_in_order(stage, [holder.get(key) for holder in holders]):
            self._cut.append(f"The server did not sort by {key}, so these rows may not be the first by it.")
        added |= {} if "aggregate" in stage.walk else identities(page, records, bool(stage.walk))
        if stage.step.verb == "search" and not records:
            added["score"] = []
        return with_columns(data, added)

    def _check_absent_fields(self, columns: list[str], records: list[JsonObject], table: TableSchema | None) -> None:
        """Refuse a field that does not exist, and note one that the server left out. Both would look like nulls."""
        tables = [table] if table else self._schema.tables
        for name in (name for name in columns if records and not any(name in record for record in records)):
            known = [column for each in tables if (column := each.column(name) or each.column(name.split(".")[0]))]
            if not known and tables:
                choices = {column.name for each in tables for column in each.columns}
                raise VerbError(f"There is no field {shown(name)}. The fields are {nearest(name, choices)}.")
            if any(column.type == "text_fts" for column in known):
                self._notes.append(f"The server left out the long text in {name}. get reads whole records.")


def _asked_fields(stage: PlannedStep, filled_from: TableSchema | None) -> list[str] | None:
    """The columns that were asked for, if that is known."""
    if stage.is_thin:
        return field_names(filled_from) if filled_from else None
    if stage.step.verb == "find":
        return []
    if "aggregate" in stage.walk:
        aggregate = mapping(stage.walk["aggregate"])
        return [aggregate.get("group_by", ""), aggregate.get("as", "count")]
    asked = stage.walk.get("return") or stage.step.arguments.get("fields")
    return list(dict.fromkeys(asked)) if isinstance(asked, list) and "*" not in asked else None


def _check_empty_steps(plan: CallPlan, pages: PipelineReply, schema: Schema) -> None:
    """Raise for the two mistakes that a server answers with zero rows: an unknown type, and node ids of text hits."""
    for name, stage in plan.stages.items():
        page = pages.steps.get(name) or pages.steps.get(plan.fillers.get(name, ""))
        if page is None or page.rows or page.total:
            continue
        wanted = next(_named_types(stage.step), None)
        if wanted and schema.tables and schema.table(wanted) is None:
            raise unknown_type(wanted, [table.name for table in schema.tables])
        for reference in references(stage.step.arguments):
            source, hits = plan.stages.get(reference[1]), pages.steps.get(reference[1], ResultPage()).rows
            asks_for_nodes = reference[2] in ("ids", "node_ids")
            if source and source.is_full_text and asks_for_nodes and hits and not any(map(node_id, hits)):
                raise VerbError(
                    f"Step {name} reads {reference[0]}, but full-text hits have no node ids. "
                    f"Add a project step with ids @{reference[1]}.doc_keys, and read that step's node_ids."
                )


def _named_types(step: PipelineStep) -> Iterator[str]:
    walk = step.arguments.get("walk_path")
    for holder in (step.arguments, walk.get("from") if isinstance(walk, dict) else None):
        if isinstance(holder, dict) and "entity_type" in holder:
            yield holder["entity_type"]


def _raw_table(page: ResultPage) -> pa.Table:
    """A result whose form is not public: its types or its rows if it lists any, or else a row for each key."""
    types = page.raw.get("entity_types") or page.raw.get("entities")
    if isinstance(types, list):
        listed = [item if isinstance(item, dict) else {"name": item} for item in types]
        columns = field_columns(listed, all_keys(listed))
        columns = {"entity_type" if name == "name" else name: values for name, values in columns.items()}
    elif page.rows:
        columns = field_columns(page.rows, all_keys(page.rows))
    else:
        values = [value if isinstance(value, str) else compact_json(value) for value in page.raw.values()]
        columns = {"key": list(page.raw), "value": list(values)}
    return to_table(columns, None, Schema(tables=()))
