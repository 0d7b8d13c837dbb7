"""Fits the figure check's weights to prose: python -m tests.agent.figures.fit FILE.jsonl...

The files are as for `measure`. The weights of the clues make the true figures as likely as they can be. Those of the
signs tell true figures from altered ones, scored by weights that were fitted without their results. The weights in use
decide which values are tried, so run it again after a large change.
"""

import gc
import json
import sys
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np

from tests.agent.figures.measure import read_table
from zeus_nb.agent.figures import clues
from zeus_nb.agent.figures.arithmetic import WIDE
from zeus_nb.agent.figures.figures import _Check
from zeus_nb.agent.figures.matching import Matcher

FOLDS = 3
FALSE_MARKS = 0.007
"""The share of true figures that the weighing may mark. Others are marked because nothing matches them."""


@dataclass
class Example:
    matcher: Matcher
    fold: int
    true: bool
    plain: bool
    """Whether it passed as a plain cell, with no weighing."""


def matchers(case, text, tables):
    """For each figure that is weighed or is a plain cell, its last matcher and whether it is such a cell."""
    weighed, likeliest = {}, Matcher.likeliest

    def recorded(matcher):
        weighed[matcher._claim] = matcher
        return likeliest(matcher)

    check = _Check(text, tables, case["question"], [], [])
    with patch.object(Matcher, "likeliest", recorded):
        spans = check.trace()
    found = [(weighed.get(claim) or check._matcher(claim), claim not in weighed) for claim in check.values | weighed]
    return [(one, plain) for one, plain in found if (one._numeral.start, one._numeral.end) in spans]


def examples(case):
    tables = {result["name"]: read_table(result) for result in case["results"]}
    fold = zlib.crc32(str(case["results"][0]["rows"]).encode()) % FOLDS
    yield from (Example(one, fold, True, plain) for one, plain in matchers(case, case["text"], tables))
    for copy in case["altered"]:
        start, end = copy["start"], copy["start"] + len(copy["figure"])
        for one, plain in matchers(case, copy["text"], tables):
            if one._numeral.start < end and start < one._numeral.end:
                yield Example(one, fold, False, plain)


def descend(gradient, size, steps, rate):
    """Adam, from zero."""
    weights, mean, square = np.zeros((3, size))
    for step in range(1, steps + 1):
        slope = gradient(weights)
        mean, square = 0.8 * mean + 0.2 * slope, 0.99 * square + 0.01 * slope**2
        weights = weights - rate * (1 - step / steps) * mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
    return weights


def others(matcher):
    """The rivals that do not match. Matches are sought more widely, so the near misses of that search count too."""
    bands = [(low / 1.12, high * 1.12) for low, high in matcher._unscaled_ranges]
    near = matcher._candidates.worked_out(WIDE, lambda number: any(low <= abs(number) <= high for low, high in bands))
    values = {(value.size, value.form, value.tags): value for value in (*near, *matcher.rivals)}.values()
    return [value for value in values if matcher._scales(value) and not matcher.is_match(value)]


class Choices:
    """True figures, each with its rivals. One with no clues stands for whatever else a writer may mean."""

    def __init__(self, true):
        groups, names, rows = {(): 0}, {}, []
        for n, example in enumerate(true):
            matcher = example.matcher
            rows.append((n, 0.2 * np.exp(-matcher.precision), [0]))
            for value in (*others(matcher), *matcher.matches):
                own = [groups.setdefault(group, len(groups)) for group in matcher.clues.of(value)]
                rows.append((n, value in matcher.matches, own))
        self.figure, self.matched = np.array([row[0] for row in rows]), np.array([row[1] for row in rows], float)
        self.row, self.row_group = np.array([(n, group) for n, row in enumerate(rows) for group in row[2]]).T.copy()
        links = [(n, names.setdefault(clue, len(names))) for group, n in groups.items() for clue in group]
        self.group, self.group_clue = np.array(links).T.copy()
        self.names, self.groups, self.folds = list(names), len(groups), np.array([example.fold for example in true])

    def fit(self, without=None):
        used = (self.folds != without)[self.figure]
        restraint = np.array([0.8 if " & " in name else 0.3 for name in self.names])

        def gradient(weights):
            of_groups = np.bincount(self.group, weights[self.group_clue], self.groups)
            odds = np.exp(np.bincount(self.row, of_groups[self.row_group]))
            shares = [some / np.bincount(self.figure, some)[self.figure] for some in (odds, odds * self.matched)]
            by_group = np.bincount(self.row_group, ((shares[0] - shares[1]) * used)[self.row], self.groups)
            return np.bincount(self.group_clue, by_group[self.group]) + restraint * weights

        fitted = zip(self.names, descend(gradient, len(self.names), 50, 0.6), strict=True)
        return {name: round(weight, 1) for name, weight in sorted(fitted) if abs(weight) >= 0.15}


def signs_of(matcher, meant):
    weigh = cache(lambda group: sum(meant.get(clue, 0) for clue in group))

    return matcher.signs(cache(lambda value: sum(map(weigh, matcher.clues.of(value)))))


def fit_signs(weighed, signs, allowed):
    """A logistic regression, shifted so that it marks the `allowed` number of true figures."""
    names = sorted({name for one in signs for name in one})
    sizes = np.array([[one.get(name, 0) for name in names] for one in signs])
    true = np.array([example.true for example in weighed])
    weights = descend(lambda w: sizes.T @ (1 / (1 + np.exp(-sizes @ w)) - true) + 0.7 * w, len(names), 2000, 0.05)
    weights[names.index("always")] -= np.sort((sizes @ weights)[true])[allowed] - 0.01
    return dict(zip(names, weights.round(2), strict=True)), sizes @ weights


if __name__ == "__main__":
    gc.disable()  # Every example is kept to the end.
    cases = [json.loads(line) for file in sys.argv[1:] for line in Path(file).read_text().splitlines()]
    found = [example for case in cases for example in examples(case)]
    true = [example for example in found if example.true]
    choices = Choices(true)
    without = [choices.fit(fold) for fold in range(FOLDS)]
    weighed = [example for example in found if not example.plain and example.matcher.matches]
    signs = [signs_of(example.matcher, without[example.fold]) for example in weighed]
    of_signs, verdicts = fit_signs(weighed, signs, int(FALSE_MARKS * len(true)))
    fitted = {"meant": choices.fit(), "true": of_signs}
    Path(clues.__file__).with_name("weights.json").write_text(json.dumps(fitted, indent=1) + "\n")
    passed = {id(example) for example, verdict in zip(weighed, verdicts, strict=True) if verdict > 0}
    for name, some in (("True", true), ("Altered", [example for example in found if not example.true])):
        marked = sum(not example.plain and id(example) not in passed for example in some)
        print(f"{name} figures that are weighed, cross-validated: {marked} of {len(some)} marked")
