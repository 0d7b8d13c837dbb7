"""Cuts a question into phrases, each tagged with all that it may mean."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING

from zeus_nb.core.names import plural, singular, split
from zeus_nb.core.roles import ColumnRole, Role
from zeus_nb.planner.items import Declined, Excerpt, Quantity
from zeus_nb.planner.lexicon import (
    ADJECTIVES,
    ALIASES,
    CODES,
    KEYWORDS,
    NAMED_UNITS,
    PLAIN_UNITS,
    SMALL,
    Lexicon,
    Sense,
)
from zeus_nb.planner.periods import read_period
from zeus_nb.planner.query import Variable

if TYPE_CHECKING:
    from zeus_nb.sources.base import ValueMatch

_MOST_CHARACTERS = 500
_MANY = 100
_LONGEST_NAME, _LONGEST_VALUE = 7, 12
_KEYWORD, _SMALL_WORD, _LAST_RESORT, _UNKNOWN = 0.3, 0.45, 1.3, 9.0

_TOKEN = re.compile(
    r"""(?P<quoted>"[^"]+"|“[^”]+”|`[^`]+`|(?<!\w)['‘].+?['’](?!\w))
      | (?P<variable>\$[^\W\d]\w*)
      | (?P<date>\d{4}[-/]\d\d?(?:[-/]\d\d?)?(?!\d)|\d\d?[/.]\d\d?[/.]\d{2,4})
      | (?P<number>(?:(?<![\w)%])-)?[$€£]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<!\w)(?=\.\d))
          (?:\.\d+)?(?:k|m|bn?|st|nd|rd|th)?(?![^\W_]))
      | (?P<word>n['’]t\b|['’](?:s|ve)\b|[^\W_]+?(?=n['’]t\b)|[vnym]/[saym]\b|[^\W_]+)
      | (?P<sign>[<>!=]=|<>|(?<=\s)-(?=\s)|(?<=\d)[-–](?=\d)|[^\s\w?.!:;()\[\]{}'’"“”`\-–—])""",
    re.VERBOSE | re.IGNORECASE,
)
_NUMBER = re.compile(r"(-?)[$€£]?([\d,]*\.?\d+)([a-z]*)")
_COUNTING = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_SPELLED = {word: str(number) for number, word in enumerate(_COUNTING.split())}
_SPELLED |= {"twenty": "20", "thirty": "30", "forty": "40", "fifty": "50", "sixty": "60", "once": "1", "twice": "2"}
_ORDINALS = {"first": 1, "second": 2, "third": 3, "fourth": 4, "fifth": 5}
_SCALES = {"hundred": 100, "k": 10**3, "thousand": 10**3, "m": 10**6, "million": 10**6} | dict.fromkeys(
    ("b", "bn", "billion"), 10**9
)


@dataclass(frozen=True)
class Token:
    kind: str
    word: str
    span: Excerpt


@dataclass(frozen=True)
class Tagged:
    span: Excerpt
    senses: tuple[Sense, ...]
    """The likeliest first; none if the phrase is unknown."""

    def may_be(self, *kinds: str) -> bool:
        return any(sense.kind in kinds for sense in self.senses)


def tokenize(question: str) -> list[Token]:
    if len(question) > _MOST_CHARACTERS:
        raise Declined(f"reads questions of at most {_MOST_CHARACTERS} characters")
    return _tokens(" ".join(question.split()))


def _tokens(text: str) -> list[Token]:
    tokens = []
    for found in _TOKEN.finditer(text):
        word = found[0].lower().replace("’", "'").replace("–", "-")
        tokens.append(Token(found.lastgroup or "", "not" if word == "n't" else word, Excerpt(text, *found.span())))
    return tokens


def _by_words(phrases: Mapping[str, object]) -> dict[tuple[str, ...], str]:
    return {tuple(token.word for token in _tokens(phrase)): phrase for phrase in phrases}


_SMALL, _KEYWORDS, _ADJECTIVES = _by_words(SMALL), _by_words(KEYWORDS), _by_words(ADJECTIVES)


def unknown_runs(tags: Sequence[Tagged]) -> list[Excerpt]:
    """The stretches that mean nothing here. A word in capitals beside one is part of it, as in "New Zealand"."""
    runs: list[list[Tagged]] = []
    for each in tags:
        if not each.senses or (each.span.start and each.span.text.istitle() and not each.senses[0].table):
            is_next = runs and each.span.start - runs[-1][-1].span.end < 2
            runs[-1:] = [[*runs[-1], each]] if is_next else [*runs[-1:], [each]]
    return [run[0].span.to(run[-1].span) for run in runs if not all(each.senses for each in run)]


def value_phrases(tokens: Sequence[Token]) -> set[str]:
    """All that might be a value in the data."""
    return {phrase for start, end in _stretches(tokens, _LONGEST_VALUE) for phrase, _ in _spellings(tokens[start:end])}


def tag(
    tokens: Sequence[Token], lexicon: Lexicon, values: Iterable[ValueMatch], variables: Mapping[str, object]
) -> list[Tagged]:
    """The fewest and likeliest phrases that cover the question."""
    tagger = _Tagger(lexicon, values, variables)
    tags = tagger.cover(tokens)
    unknown = {tag.span for tag in tags if not tag.senses}
    slips = {t: word for t in tokens if t.span in unknown and t.word.isalpha() and (word := lexicon.corrected(t.word))}
    return tagger.cover([replace(token, word=slips.get(token, token.word)) for token in tokens]) if slips else tags


class _Tagger:
    def __init__(self, lexicon: Lexicon, values: Iterable[ValueMatch], variables: Mapping[str, object]) -> None:
        self._lexicon, self._variables = lexicon, variables
        self._values = defaultdict(list)
        for match in values:
            self._values[match.phrase].append(match)

    def cover(self, tokens: Sequence[Token]) -> list[Tagged]:
        best: dict[int, tuple[float, list[Tagged]]] = {0: (0.0, [])}
        for start, end in _stretches(tokens, _LONGEST_VALUE):
            is_opening = all(SMALL.get(token.word) == "please" for token in tokens[:start])
            senses = self._senses(tokens[start:end], None if is_opening else tokens[start - 1])
            if senses or end == start + 1:
                cost = best[start][0] + 1 + (max(senses[0].cost, 0) if senses else _UNKNOWN)
                # A name that is typed with underscores is not cut in two.
                cost += 2 * tokens[end - 1].span.question.startswith("_", tokens[end - 1].span.end)
                if end not in best or cost <= best[end][0]:
                    best[end] = cost, [*best[start][1], Tagged(tokens[start].span.to(tokens[end - 1].span), senses)]
        return best[len(tokens)][1]

    def _senses(self, tokens: Sequence[Token], before: Token | None) -> tuple[Sense, ...]:
        phrase = tuple(token.word for token in tokens)
        english = [*_english(phrase, before), *self._literals(tokens, before)]
        data = [*self._names(tokens), *self._values_of(tokens, before, bool(english))]
        # Where a phrase spells a name, it does not also stand for those that it only resembles.
        exact = min((sense.cost for sense in data if sense.kind != "value"), default=1) < 0.1
        data = [sense for sense in data if not exact or sense.cost < 0.85]
        if (
            before
            and before.kind == "number"
            and not read_period(before.word)
            and any(s.kind == "unit" for s in english)
        ):
            data = [sense for sense in data if not (sense.column and sense.column.unit)]
        if english:
            # A word that means something in English is a name only if it is all, or the end, of one.
            is_small = phrase in _SMALL
            data = [sense for sense in data if sense.cost < (1.1 if is_small else 1.35) and self._fits(sense, phrase)]
            if any(sense.kind in ("rate", "share", "count", "function", "ratio") for sense in english):
                data = [
                    sense for sense in data if not 0.4 <= sense.cost < 0.6
                ]  # "Rate" shares only its stem with `rating`.
                data = [sense if sense.cost < 0.1 else replace(sense, cost=max(sense.cost, 0.6)) for sense in data]
            if is_small and before and SMALL[_SMALL[phrase]] in ("please", "verb"):
                english = [] if any(sense.cost < 0.2 for sense in data) else english
            elif is_small and any(sense.kind == "value" and sense.cost < 0.2 for sense in data):
                english = [replace(sense, cost=_SMALL_WORD + _KEYWORD) for sense in english]
        return tuple(sorted(english + data, key=lambda sense: sense.cost))

    def _fits(self, sense: Sense, phrase: tuple[str, ...]) -> bool:
        """Grammar is never a name, and "ordered" does not name the orders or their main date."""
        if phrase not in _SMALL or sense.kind == "value":
            return sense.kind != "value" or sense.cost < 0.5
        is_main = sense.table and sense.column in (None, self._lexicon.tables[sense.table].main_time)
        return SMALL[_SMALL[phrase]] in ("please", "verb") and not (is_main and sense.cost >= 0.4)

    def _names(self, tokens: Sequence[Token]) -> list[Sense]:
        if len(tokens) > _LONGEST_NAME or any(token.word == "," or token.kind == "variable" for token in tokens):
            return []
        parts = tuple(part for token in tokens for part in split(token.word))
        if not parts or (tokens[0].kind == "sign" and tokens[0].word != "%") or tokens[-1].word in "/&<>=*+-":
            return []
        senses = self._lexicon.senses(parts)
        if tokens[0].word == "%" or all(token.kind in ("number", "quoted") for token in tokens):
            exact = [sense for sense in senses if sense.cost < 0.1 and sense.kind != "value"]
            return [s for s in exact if tokens[0].word != "%" or (s.column and "%" in s.column.name)]
        return senses

    def _values_of(self, tokens: Sequence[Token], before: Token | None, is_english: bool) -> list[Sense]:
        """A value that is also a word, such as IN or No, must be written as the data has it."""
        senses: dict[tuple[str, str], Sense] = {}
        for phrase, cost in _spellings(tokens) if self._values else ():
            for match in self._values.get(phrase, ()):
                table = self._lexicon.tables.get(match.table)
                if not table or not (column := table.columns.get(match.column)) or column.role is Role.FLAG:
                    continue
                written = tokens[0].span.to(tokens[-1].span).text
                if cost and not _may_stand_for(written, phrase, column):
                    continue
                follows_name = bool(before) and before is not None and before.word in (*split(column.name), "=")
                is_many = (column.column.distinct or _MANY) >= _MANY
                is_plain = tokens[0].kind != "quoted" and is_english and not column.has_few_values
                is_plain &= is_many or tokens[0].word not in SMALL or len(match.value) < 4
                if (
                    before
                    and before.word in ("a", "an")
                    and written.islower()
                    and self._lexicon.knows(written)
                    and not column.has_few_values
                ):
                    continue
                is_grammar = len(tokens) == 1 and _is_grammar(tokens[0].word)
                is_marked = bool(before) and not written.islower() and (written == match.value or cost > 0)
                if (is_plain or is_grammar) and not (is_marked or (follows_name and not is_grammar)):
                    continue
                if (
                    is_many
                    and len(tokens) == 1
                    and written.islower()
                    and written != match.value
                    and not self._is_called_for(column, before, tokens[0])
                ):
                    continue
                # A word in lower case is rarely one of a great many titles or names.
                doubt = 0.35 * (written.islower() and is_many and written != match.value and not cost)
                kept = senses.get((match.table, match.column))
                if kept and kept.value and kept.cost == 0.1 + cost + doubt:
                    senses[match.table, match.column] = replace(kept, value=(*kept.value, match.value))
                elif not kept:
                    sense = Sense("value", (match.value,), 0.1 + cost + doubt, match.table, column)
                    senses[match.table, match.column] = sense
        return list(senses.values())

    def _is_called_for(self, column: ColumnRole, before: Token | None, word: Token) -> bool:
        """Whether a plain word may be one of very many values. Among thousands of surnames, most words are one."""
        if before and before.word in ("by", "each", "per", "every"):
            return False
        if {"first", "last", "fname", "lname", "surname"}.isdisjoint(split(column.name)):
            return True
        after = word.span.question[word.span.end :].split()[:1]
        return any(
            each in self._values for each in (*after, *([before.span.text] if before else ())) if each not in SMALL
        )

    def _literals(self, tokens: Sequence[Token], before: Token | None) -> Iterator[Sense]:
        first, phrase = tokens[0], [_SPELLED.get(token.word, token.word) for token in tokens]
        if len(tokens) <= 5 and (period := read_period(" ".join(phrase))):
            is_verb = phrase == ["may"] and first.span.text.islower() and not (before and before.word in ("in", "of"))
            yield from [] if is_verb else [Sense("period", period, 0.2 if phrase != ["weekday"] else 0.4)]
        if quantity := _quantity(phrase):
            yield Sense("ordinal" if quantity.unit == "th" else "number", quantity, 0.35)
        if len(tokens) > 1:
            return
        if found := re.fullmatch(r"p([1-9]\d)", first.word):
            yield Sense("function", f"percentile {found[1]}", _KEYWORD)
        if (
            before
            and KEYWORDS.get(before.word, ("",))[0] == "match"
            and first.kind == "word"
            and first.word not in SMALL
        ):
            yield Sense("text", first.span.text, 1.5)
        elif first.kind == "quoted":
            yield Sense("text", first.span.text[1:-1], 0.6)
        elif first.kind == "variable":
            if (name := first.span.text[1:]) not in self._variables:
                raise Declined(f"has no value for ${name}: pass it with --var {name}")
            yield Sense("variable", Variable(name, self._variables[name]))
        elif first.kind == "date" and not read_period(first.word):
            raise Declined(f"cannot tell the day from the month in “{first.word}”: write a date as 2024-03-31")


def _english(phrase: tuple[str, ...], before: Token | None) -> Iterator[Sense]:
    if phrase in ((",",), ("-",)):
        yield Sense("small", "and" if phrase == (",",) else "dash")
    if phrase in _SMALL:
        kind = SMALL[_SMALL[phrase]]
        yield Sense("small", kind, _SMALL_WORD if kind in ("please", "verb") and before else 0)
    if phrase in _KEYWORDS:
        kind, value = KEYWORDS[_KEYWORDS[phrase]]
        yield Sense(kind, value, _LAST_RESORT if kind in ("money", "heads") else _KEYWORD)
    if phrase in _ADJECTIVES:
        yield Sense(*ADJECTIVES[_ADJECTIVES[phrase]], cost=_KEYWORD + 0.2 * (phrase in _KEYWORDS))


def _may_stand_for(written: str, other: str, column: ColumnRole) -> bool:
    """Whether some words may mean another spelling of them in this column."""
    kind, codes = CODES.get(written.lower(), ("", ()))
    if other in codes:  # CA is California among states, and Canada among countries.
        return not {kind, "origin", "location", "nationality"}.isdisjoint(split(column.name))
    return not (column.unique and written.islower())  # "Banks" are not the one row that is called Bank.


def _is_grammar(word: str) -> bool:
    return SMALL.get(word, "verb") not in ("please", "verb") or word in (
        "no",
        "non",
        "not",
        "us",
        "me",
        "i",
        "it",
        "all",
    )


def _quantity(phrase: Sequence[str]) -> Quantity | None:
    """A number with what is written after it, such as "1.5 million", "20 %" or "60 minutes"."""
    if len(phrase) == 1 and phrase[0] in _ORDINALS:
        return Quantity(_ORDINALS[phrase[0]], "th")
    if not (found := _NUMBER.fullmatch(phrase[0])):
        return None
    value, suffix, rest = Decimal(found[1] + found[2].replace(",", "")), found[3], list(phrase[1:])
    scale = _SCALES.get(suffix) or (_SCALES[rest.pop(0)] if rest and rest[0] in _SCALES and rest[0][1:] else 1)
    unit = "th" if suffix and suffix not in _SCALES else " ".join(map(singular, rest))
    unit = "%" if unit in ("percent", "pct", "per cent") else unit
    if (rest and unit not in {"%", *NAMED_UNITS, *PLAIN_UNITS}) or (rest and unit in ("point", "unit", "star")):
        return None
    value *= scale
    return Quantity(int(value) if value == int(value) else value, unit, scale)


def _stretches(tokens: Sequence[Token], longest: int) -> Iterator[tuple[int, int]]:
    for start in range(len(tokens)):
        for end in range(start + 1, min(start + longest, len(tokens)) + 1):
            yield start, end


def _spellings(tokens: Sequence[Token]) -> Iterator[tuple[str, float]]:
    """How the data might write these words as a value, and what each way costs."""
    span = tokens[0].span.to(tokens[-1].span)
    text = span.text
    if tokens[0].kind == "quoted" and len(tokens) == 1:
        yield text[1:-1], 0
        return
    if ("sign" in (tokens[0].kind, tokens[-1].kind) and tokens[-1].word not in "+%") or _NUMBER.fullmatch(text):
        # Numbers are compared as numbers; only a code such as 007 is looked up.
        yield from [(text, 0.0)] if re.fullmatch(r"0\d+", text) else []
        return
    yield text, 0
    if (after := span.question[span.end : span.end + 1]) in (".", ")", "!"):
        yield text + after, 0
    if (len(tokens) <= 4 and (lower := text.lower()) not in SMALL) or text.isupper():
        lower = text.lower()
        for other in dict.fromkeys(
            [singular(lower), plural(lower), *ALIASES.get(lower, ()), *CODES.get(lower, ("", ()))[1]]
        ):
            if other != lower:
                yield other, 0.15
