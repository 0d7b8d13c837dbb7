"""What every check works with: the rules and paths read from a catalog, and the list that findings are added to."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from zeus_nb.core.json_values import JsonObject, at, listed
from zeus_nb.core.rules import Rule, business_rules, read_rule
from zeus_nb.core.schema import Schema, TableSchema
from zeus_nb.errors import LimitError
from zeus_nb.zeus.lint.report import LAYERS, Finding, Layer, Level
from zeus_nb.zeus.protocol.brief import parse_brief
from zeus_nb.zeus.protocol.catalog import BRIEF_MARKERS

MAX_RULES = 50_000

OPTIMAL_PATHS = "guidance.optimal_paths"
HOLDERS = ("", "guidance.", "guidance.injections.")
RULE_LISTS = ("guidance.injections.business_logic", *(f"{holder}rules" for holder in HOLDERS))
_PROMPTS = ("instructions.system_prompt", "instructions.verb_usage_guide", "instructions.response_expectations")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n(?=[ \t]*(?:[-*#\n]|\d+[.)]))")
_TYPE_WITHOUT_FIELDS = re.compile(r"^###\s+(\S+)\s+\(fields:\s*0\)", re.MULTILINE)

MAX_LISTED = 5_000
"""For each check. Findings past it are counted but not listed."""


@dataclass(frozen=True)
class CatalogPlace:
    """What a finding points at."""

    path: str
    id: str
    text: str


@dataclass(frozen=True)
class OpenRule(CatalogPlace):
    """A rule that an operator may change without breaking the contract."""

    rule: Rule

    @property
    def is_structured(self) -> bool:
        return bool(self.rule.effect and self.rule.tool)


@dataclass(frozen=True)
class OptimalPath(CatalogPlace):
    """A pipeline that the catalog offers the model as a worked example."""

    entry: JsonObject = field(repr=False)

    @property
    def steps(self) -> list[JsonObject]:
        return [step if isinstance(step, dict) else {} for step in listed(self.entry.get("pipeline"))]


@dataclass(frozen=True, kw_only=True)
class Inventory:
    """Everything in a catalog that lint looks at, read once."""

    rules: list[OpenRule]
    paths: list[OptimalPath]
    has_output_schema: bool
    verbs: set[str]
    locked_sentences: list[CatalogPlace]
    schema: Schema
    document: JsonObject

    @property
    def open_rule_count(self) -> int:
        return len(self.rules) + len(self.paths) + self.has_output_schema


def take_inventory(document: JsonObject, injected: Sequence[Rule] = (), schema: Schema | None = None) -> Inventory:
    """Read a catalog. `injected` rules replace its own of the same id, and `schema` replaces its mini-schema."""
    first_message = next(iter(listed(document.get("messages"))), None)
    texts = {"messages[0].content": at(first_message, "content")} | {path: at(document, path) for path in _PROMPTS}
    prompts = dict(found for path, value in texts.items() for found in strings(value, path))
    tools = listed(document.get("tools") or document.get("verbs"))
    names = (tool if isinstance(tool, str) else at(tool, "function.name") or at(tool, "name") for tool in tools)
    inventory = Inventory(
        rules=_with_injected(list(_rules(document)), injected),
        paths=list(_paths(document)),
        has_output_schema=bool(at(document, "guidance.injections.output_schema")),
        verbs={str(name).lower() for name in names if name},
        locked_sentences=[
            CatalogPlace(path, "", sentence.strip())
            for path, text in prompts.items()
            for sentence in _SENTENCE_END.split(re.split("|".join(BRIEF_MARKERS), text)[0])
        ],
        schema=schema or _mini_schema(list(prompts.values())),
        document=document,
    )
    if (count := inventory.open_rule_count) > MAX_RULES:
        raise LimitError(f"The catalog has {count:,} open rules, and lint takes {MAX_RULES:,}. Split it by scope.")
    return inventory


def strings(value: object, path: str = "") -> Iterator[tuple[str, str]]:
    """Every string in a value, after its path."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for key, child in value.items():
            yield from strings(child, f"{path}.{key}")
    elif isinstance(value, list):
        for n, child in enumerate(value):
            yield from strings(child, f"{path}[{n}]")


def verb_of(step: JsonObject) -> str:
    return str(step.get("verb") or "").strip().lower()


def _open(path: str, rule: Rule) -> OpenRule:
    return OpenRule(path, rule.id, rule.text, rule)


def _rules(document: JsonObject) -> Iterator[OpenRule]:
    for path in RULE_LISTS:
        entries = at(document, path)
        for n, rule in business_rules(entries).items():
            yield _open(f"{path}[{n}]", rule)
        for name, entry in entries.items() if isinstance(entries, dict) else ():
            if entry and isinstance(entry, str | dict):
                yield _open(f"{path}.{name}", read_rule(entry, name))
    for holder in HOLDERS:
        for path, text in strings(at(document, f"{holder}hints"), f"{holder}hints"):
            # One word is a name or a setting, not advice.
            if " " in text.strip():
                yield _open(path, read_rule(text, path))


def _with_injected(own: list[OpenRule], injected: Sequence[Rule]) -> list[OpenRule]:
    by_id = defaultdict(list)
    for one in own:
        by_id[one.id].append(one.rule)
    added = [_open(f"rules.{rule.id}", rule) for rule in injected if rule not in by_id[rule.id]]
    replaced = {one.id for one in added}
    return [one for one in own if one.id not in replaced] + added


def _paths(document: JsonObject) -> Iterator[OptimalPath]:
    for n, entry in enumerate(listed(at(document, OPTIMAL_PATHS))):
        if isinstance(entry, dict):
            verbs = " -> ".join(
                filter(None, (at(step, "verb") and verb_of(step) for step in listed(entry.get("pipeline"))))
            )
            prose = [entry.get(key) for key in ("when_to_use", "description", "intent", "notes")]
            text = " | ".join(str(part) for part in (*prose, verbs and f"verbs: {verbs}") if part)
            yield OptimalPath(f"{OPTIMAL_PATHS}[{n}]", str(entry.get("id") or f"op{n + 1}"), text, entry)


def _mini_schema(prompts: list[str]) -> Schema:
    for text in prompts:
        if tables := parse_brief(text).tables:
            bare = (TableSchema(name=name, columns=()) for name in _TYPE_WITHOUT_FIELDS.findall(text))
            return Schema(tables=(*bare, *tables))
    return Schema(tables=())


P = TypeVar("P", bound=CatalogPlace)


_NOWHERE = CatalogPlace("", "", "")


@dataclass(frozen=True)
class LintCheck:
    """One kind of finding."""

    id: str
    layer: Layer
    severity: Level
    confidence: Level


class BitIndex:
    """Which items have each key. A set of items is an integer whose bit n stands for item n.

    Two thousand rules make two million pairs, so no check visits pairs. It finds all of a rule's partners with a few
    unions and intersections of these sets.
    """

    def __init__(self, keys_of_items: Iterable[Iterable[Hashable]]) -> None:
        self._holders: dict[Hashable, int] = defaultdict(int)
        for n, keys in enumerate(keys_of_items):
            for key in keys:
                self._holders[key] |= 1 << n

    def __getitem__(self, key: Hashable) -> int:
        return self._holders.get(key, 0)

    def any_of(self, keys: Iterable[Hashable]) -> int:
        union = 0
        for key in keys:
            union |= self[key]
        return union


def those(conditions: Iterable[object]) -> int:
    """The set of the items whose condition is true."""
    return BitIndex([True] if condition else [] for condition in conditions)[True]


def after(n: int) -> int:
    """The set of the items that follow item n."""
    return -1 << (n + 1)


class FindingList:
    """Gathers the findings of one run. All are counted, and the first of each check are listed."""

    def __init__(self) -> None:
        self.tally: Counter[tuple[Layer, Level]] = Counter()
        self._listed: dict[LintCheck, list[Finding]] = defaultdict(list)

    def add(self, check: LintCheck, message: str, a: CatalogPlace, b: CatalogPlace = _NOWHERE) -> None:
        self.tally[check.layer, check.severity] += 1
        if len(self._listed[check]) < MAX_LISTED:
            self._listed[check].append(
                Finding(
                    check_id=check.id,
                    severity=check.severity,
                    message=message,
                    path_a=a.path,
                    path_b=b.path,
                    rule_a=a.text,
                    rule_b=b.text,
                    layer=check.layer,
                    confidence=check.confidence,
                    rule_id_a=a.id,
                    rule_id_b=b.id,
                )
            )

    def add_pairs(
        self, check: LintCheck, describe: Callable[[P, P], str], a: P, partners: int, among: Sequence[P]
    ) -> None:
        """One finding for `a` with each item of the set `partners`."""
        while partners and len(self._listed[check]) < MAX_LISTED:
            lowest = partners & -partners
            b = among[lowest.bit_length() - 1]
            self.add(check, describe(a, b), a, b)
            partners ^= lowest
        if partners:
            self.tally[check.layer, check.severity] += partners.bit_count()

    def in_order(self) -> tuple[Finding, ...]:
        def rank(one: Finding) -> tuple[int, int, str, str, str]:
            gravity = ("high", "medium", "low").index(one.severity)
            return LAYERS.index(one.layer), gravity, one.check_id, one.path_a, one.path_b

        return tuple(sorted((finding for listed in self._listed.values() for finding in listed), key=rank))
