"""Timing several sides in turn, and one line of the report."""

import time
from dataclasses import dataclass
from functools import partial
from statistics import median

HEADING = f"{'Work':<52}{'zeus_nb':>11}  {'Against':<22}{'':>11}{'Measured':>12}{'Target':>10}"


def in_turn(rounds, *sides):
    """What each side gave in each round, after one round to warm up. The side that goes first rotates."""
    given = [[] for _ in sides]
    for number in range(rounds + 1):
        for step in range(len(sides)):
            place = (number + step) % len(sides)
            given[place].append(sides[place]())
    return [values[1:] for values in given]


def milliseconds(work):
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def medians(rounds, *sides):
    """The median milliseconds that each side takes."""
    return [median(times) for times in in_turn(rounds, *(partial(milliseconds, side) for side in sides))]


@dataclass(frozen=True)
class Line:
    """The target is `times` the peer's figure, or `more` than it. With neither, the figures are only reported."""

    work: str
    ours: float
    peer: str
    theirs: float
    times: float | None = None
    more: float | None = None
    unit: str = "ms"

    @property
    def missed(self):
        if self.more is not None:
            return self.ours - self.theirs > self.more
        return self.times is not None and self.ours / self.theirs > self.times

    def __str__(self):
        if self.more is not None:
            measured, target = f"{self.ours - self.theirs:+.1f} {self.unit}", f"+{self.more:g} {self.unit}"
        else:
            measured, target = f"{self.ours / self.theirs:.3g}x", f"{self.times:g}x" if self.times else ""
        ours, theirs = (f"{figure:,.1f} {self.unit}" for figure in (self.ours, self.theirs))
        verdict = "" if not target else "missed" if self.missed else "met"
        return f"{self.work:<52}{ours:>11}  {self.peer:<22}{theirs:>11}{measured:>12}{target:>10}  {verdict}".rstrip()
