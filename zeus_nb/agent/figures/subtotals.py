"""Adds up the sets of rows that a sentence may mean: those that it names, the rest, a span, or the first few."""

import re
import statistics
from collections.abc import Iterator
from itertools import chain

from zeus_nb.agent.figures.claims import Sentence
from zeus_nb.agent.figures.tags import Tags, axes, phrase, tags_of
from zeus_nb.agent.figures.values import BY_SIGN, Value, ValueSeries, added_up

_RANGE = re.compile(r"\b(?:to|through|between|since|cumulative\w*|running|ytd|so far|by the end)\b|\w[-–]\w", re.I)
_LEAVES_OUT = re.compile(r"\b(?:others?|rest|remain\w+|else\w*|outside|without|excluding|except|every|non)\b", re.I)


def subtotals(series: ValueSeries, sentence: Sentence, stated: Tags) -> list[Value]:
    """The sums and averages of such sets, and the median. `stated` are the rows of the sentence's other figures."""
    stated &= series.tags - sentence.tags
    if (sentence, stated) in series.subtotals:
        return series.subtotals[sentence, stated]
    found = series.subtotals[sentence, stated] = []
    for axis, shared, values in series.peers:
        unnamed = shared - series.common - sentence.around
        if len(values) < 3 or (unnamed and (axes(unnamed) != {"time"} or len(series.cells) > 60)):
            continue
        seen = set()
        for scope, some, named in _selections(sentence, stated, values, shared, axis == "time"):
            if 1 < len(some) < len(values) and frozenset(some) not in seen and (series.result.whole or not scope):
                seen.add(frozenset(some))
                found += added_up(some, shared | named, scope or "all of")
    if "median" in sentence.words and series.result.whole:
        middle = statistics.median(cell.number for cell in series.cells)
        found.append(Value(middle, series.measure, series.common, series.result.name, "median"))
    return found


def _selections(
    sentence: Sentence, stated: Tags, values: list[Value], shared: Tags, timed: bool
) -> Iterator[tuple[str, list[Value], Tags]]:
    """Sets of rows, each with its description and the tags that name it."""
    previous = sentence.previous.tags if sentence.previous else frozenset()
    wider = (sentence.tags | stated, previous, previous | sentence.tags, frozenset(sentence.around))
    own = {value: value.tags - shared for value in values}
    for tags in filter(None, dict.fromkeys((*sentence.listed_tags, sentence.tags, *wider))):
        if not (named := [v for v in values if not own[v].isdisjoint(tags) and _is_among(own[v], tags)]):
            continue
        if timed and _RANGE.search(sentence.text) and tags <= sentence.tags:
            first, last = values.index(named[0]), values.index(named[-1])
            yield "the span of", values[first : last + 1], tags_of(named)
            yield "the span over New Year of", values[: first + 1] + values[last:], tags_of(named)
            yield from (("all up to", values[: values.index(end) + 1], end.tags) for end in named[:3])
        yield "", named, tags_of(named)
        if _LEAVES_OUT.search(sentence.text):
            yield "all but", [value for value in values if value not in named], tags_of(named)
    yield from _unnamed_selections(sentence, values, shared, timed)


def _unnamed_selections(
    sentence: Sentence, values: list[Value], shared: Tags, timed: bool
) -> Iterator[tuple[str, list[Value], Tags]]:
    """The rows that share a word, those of one sign, and the first or last few."""
    labels = {value: phrase(" ".join(str(tag.value) for tag in value.tags - shared)) for value in values if not timed}
    for word in sorted(sentence.words.union(sentence.asked_words).intersection(chain(*labels.values()))):
        yield f"those called {word}", [value for value in values if word in labels[value]], frozenset()
    for scope, sign in BY_SIGN.items():
        yield scope, [value for value in values if value.number * sign > 0], frozenset()
    for size in sorted(sentence.sizes | ({2, 3} if len(values) < 8 else set())):
        yield f"the first {size}", values[:size], frozenset()
        yield f"the last {size}", values[-size:], frozenset()
        if not timed or "top" in sentence.words:
            ranked = sorted(values, key=lambda value: -value.number)
            yield f"the top {size}", ranked[:size], frozenset()
            yield f"the bottom {size}", ranked[-size:], frozenset()


def _is_among(own: Tags, named: Tags) -> bool:
    """Whether a row is named. A month needs no year, unless the text gives one."""
    dated = len(own) > 1 and not any(tag.dimension == "year" for tag in named)
    return bool(own) and all(tag in named or (dated and tag.dimension == "year") for tag in own)
