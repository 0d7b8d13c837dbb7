"""Runs one verb, or a pipeline of them."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from zeus_nb.core.json_values import JsonObject
from zeus_nb.errors import VerbError
from zeus_nb.zeus.protocol.arguments import REFERENCE, is_reference, shown
from zeus_nb.zeus.protocol.verbs import LAYER_A, PipelineStep
from zeus_nb.zeus.verbs import about, lookup
from zeus_nb.zeus.verbs.graph import RecordGraph
from zeus_nb.zeus.verbs.results import FinishedStep, PipelineStopped, Records, VerbResult
from zeus_nb.zeus.verbs.traverse import traverse

_VERBS: Mapping[str, Callable[[RecordGraph, JsonObject], VerbResult]] = {
    "describe": about.describe,
    "explain": about.explain,
    "analyze": about.analyze,
    "return": about.end_turn,
    "find": lookup.find,
    "search": lookup.search,
    "get": lookup.get,
    "project": lookup.project,
    "enrich": lookup.enrich,
    "order": lookup.order,
    "set": lookup.combine,
    "traverse": traverse,
}

_ID_ARGUMENTS = frozenset({"ids", "from", "to", "narrow_to", "src_keys", "doc_key"})
_WHERE_VALUE = "a value in where"
_ID_PARTS = re.compile(r"ids|node_ids|doc_keys|src_keys|scored|(items|rows)\[\*\]\.(node_id|doc_key)")
_FIELD_PART = re.compile(r"(?:items|rows)\[\*\]\.(.+)")


def run_verb(graph: RecordGraph, verb: str, arguments: JsonObject) -> VerbResult:
    """Any verb but `pipeline`, with arguments that have been validated."""
    return _VERBS[verb](graph, arguments)


def run_steps(graph: RecordGraph, steps: Sequence[PipelineStep]) -> dict[str, FinishedStep]:
    """Each step's result. One that reads a result that was cut is cut too. Raises PipelineStopped."""
    finished: dict[str, FinishedStep] = {}
    for step in steps:
        started, binding = time.perf_counter(), _ReferenceResolver(graph, finished)
        try:
            result = run_verb(graph, step.verb, binding.bind(step.arguments))
        except VerbError as error:
            raise PipelineStopped(step.name, finished, error) from None
        cut = dict.fromkeys([*(reason for used in binding.used for reason in used.cut), *result.cut])
        notes = dict.fromkeys([*(note for used in binding.used for note in used.remarks), *result.notes])
        result = replace(result, cut=tuple(cut), notes=tuple(notes))
        finished[step.name] = FinishedStep(result, time.perf_counter() - started)
        if step.abort_if_empty and not len(result):
            raise PipelineStopped(step.name, finished, None)
    return finished


class _ReferenceResolver:
    """Puts earlier results in place of the references to them. Records are passed as they are, not as ids."""

    def __init__(self, graph: RecordGraph, finished: Mapping[str, FinishedStep]) -> None:
        self._graph, self._finished = graph, finished
        self.used: list[VerbResult] = []

    def bind(self, arguments: JsonObject) -> JsonObject:
        return {name: self._argument(name, value) for name, value in arguments.items() if name not in LAYER_A}

    def _argument(self, name: str, value: Any) -> Any:
        if isinstance(value, dict):
            if name == "where":
                return {field: self._value(_WHERE_VALUE, child) for field, child in value.items()}
            return self.bind(value)
        if name == "inputs" and isinstance(value, list):
            return [self._value("ids", ids) for ids in value]
        return self._value(name, value)

    def _value(self, name: str, value: Any) -> Any:
        if isinstance(value, list) and any(is_reference(child, self._finished) for child in value):
            if len(value) > 1:
                raise VerbError(f"{name}: a reference stands for a whole list. To join several, use set.")
            (value,) = value
        return self._resolve(value, name) if is_reference(value, self._finished) else value

    def _resolve(self, reference: str, argument: str) -> Any:
        name, part = next(REFERENCE.finditer(reference)).groups()
        result, as_ids = self._finished[name].result, argument in _ID_ARGUMENTS
        if not (part and (as_ids or argument == _WHERE_VALUE)):
            raise VerbError(f'{argument} cannot be {shown(reference)}. A list of ids can be "@{name}.doc_keys".')
        if not isinstance(result, Records):
            raise VerbError(f"{argument}: step {name} gave figures, not records, so it has no {part}.")
        self.used.append(result)
        if _ID_PARTS.fullmatch(part) or (as_ids and part.endswith("[*].id")):
            return result
        if (field := _FIELD_PART.fullmatch(part)) and field[1] != "*":
            values = self._graph.read(self._graph.selecting(result, [field[1]]))[0].combine_chunks().drop_null()
            return [str(value) for value in values.to_pylist()] if as_ids else values
        raise VerbError(f"{argument}: step {name} has no {part}. It has node_ids, doc_keys and items[*].FIELD.")
