"""The checks by id, and the gathering of what they find.

Two thousand rules make two million pairs, so no check visits pairs. A set of rules is the bits of one integer, and a
check works out all of a rule's partners with a few unions and intersections. Counting them is then free as well.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from zeus_nb.zeus.lint.inventory import CatalogPlace
from zeus_nb.zeus.lint.policy import LAYERS
from zeus_nb.zeus.lint.report import Finding, Layer, Level

P = TypeVar("P", bound=CatalogPlace)

MAX_LISTED = 5_000
"""For each check. Findings past it are counted but not listed."""

_NOWHERE = CatalogPlace("", "", "")


@dataclass(frozen=True)
class LintCheck:
    id: str
    layer: Layer
    severity: Level
    confidence: Level


class BitIndex:
    """Which items have each key. A set of items is an integer whose bit n stands for item n."""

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
