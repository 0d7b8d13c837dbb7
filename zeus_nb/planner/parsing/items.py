"""Groups tokens into items: the longest phrases that English, the lexicon or the data know, with all they may mean."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from zeus_nb.core.names import words
from zeus_nb.planner.english import SMALL, VOCABULARY, Role, Word
from zeus_nb.planner.naming.lexicon import Lexicon, Sense
from zeus_nb.planner.outcomes import Span, unplaced
from zeus_nb.planner.parsing.tokens import Literal, Token
from zeus_nb.planner.query import Variable
from zeus_nb.sources.base import ValueMatch

_LONGEST_VALUE = 12
_LONGEST_PHRASE = 5


@dataclass(frozen=True)
class Item:
    span: Span
    word: Word | None = None
    senses: tuple[Sense, ...] = ()
    values: tuple[ValueMatch, ...] = ()
    literal: Literal | None = None
    quoted: str | None = None

    @property
    def role(self) -> Role | None:
        return self.word.role if self.word else None

    @cached_property
    def names_table(self) -> bool:
        return any(not sense.attribute and not sense.loose for sense in self.senses)

    @property
    def columns(self) -> set[tuple[str, str]]:
        """Where the data holds it as a value."""
        return {(found.table, found.column) for found in self.values}

    @property
    def is_known(self) -> bool:
        is_english = self.role not in (None, Role.RESERVED)
        return bool(is_english or self.senses or self.values or self.quoted) or self.literal is not None


def phrases(tokens: Sequence[Token], lexicon: Lexicon) -> set[str]:
    """What to look for in the data. A question made only of known words needs no search."""
    doubtful = [item.span for item in _items(tokens, lexicon, {}) if _may_be_value(item)]
    return {
        phrase
        for start in range(len(tokens))
        for _, span, spellings in _stretches(tokens[start:])
        if any(span.start < other.end and other.start < span.end for other in doubtful)
        for phrase in spellings
    }


def unknown_phrases(tokens: Sequence[Token], lexicon: Lexicon) -> list[str]:
    """The quotations, and the runs of words that can only be values."""
    items = list(_items(tokens, lexicon, {}))
    runs = _merged([item.span for item in items if not item.is_known and not item.word])
    return [span.text for span in runs] + [item.quoted for item in items if item.quoted]


def named_tables(tokens: Sequence[Token], lexicon: Lexicon) -> list[str]:
    senses = (sense for item in _items(tokens, lexicon, {}) for sense in item.senses)
    return list(dict.fromkeys(sense.table for sense in senses if not sense.attribute))


def itemize(tokens: Sequence[Token], lexicon: Lexicon, matches: Iterable[ValueMatch]) -> list[Item]:
    """Raises Declined, naming every word that nothing knows."""
    values = defaultdict(list)
    for match in matches:
        if match.column in lexicon.attributes.get(match.table, ()):
            values[match.phrase].append(match)
    items = _without_stray_tables(list(_items(tokens, lexicon, values)), lexicon)
    # A word such as the letter in "containing the letter w" needs no meaning.
    for place, item in enumerate(items[1:], 1):
        if items[place - 1].role is Role.TEXT and not item.quoted:
            items[place] = Item(item.span, quoted=item.span.text)
    if unknown := [item.span for item in items if not item.is_known]:
        raise unplaced(*_merged(unknown))
    return items


def _without_stray_tables(items: list[Item], lexicon: Lexicon) -> list[Item]:
    """With no key between them, "supplier" is a column of the products and not the table of suppliers."""
    named = {sense.table for item in items if item.names_table for sense in item.senses if not sense.attribute}

    def settled(item: Item) -> Item:
        tables = {sense.table for sense in item.senses if not sense.attribute}
        columns = tuple(s for s in item.senses if s.attribute and not s.loose and s.table in named - tables)
        stray = tables and columns and not lexicon.routes.hubs(tables | {columns[0].table})
        return replace(item, senses=columns) if stray else item

    return list(map(settled, items))


def _items(tokens: Sequence[Token], lexicon: Lexicon, values: dict[str, list[ValueMatch]]) -> Iterator[Item]:
    while tokens:
        length, item = _first_item(tokens, lexicon, values)
        yield item
        tokens = tokens[length:]


def _first_item(tokens: Sequence[Token], lexicon: Lexicon, values: dict[str, list[ValueMatch]]) -> tuple[int, Item]:
    first = tokens[0]
    said = {n: VOCABULARY.get(" ".join(token.word for token in tokens[:n])) for n in range(1, _LONGEST_PHRASE + 1)}
    word_length = max((n for n, word in said.items() if word and n <= len(tokens)), default=0)
    typed = ["" if token.quoted or isinstance(token.literal, Variable) else token.span.text for token in tokens]
    name_length, entry = lexicon.longest(typed)
    if name_length > 1 and _is_subject_and_verb(tokens, entry.senses):
        name_length, entry = lexicon.longest(typed[:1])
    stretches = _stretches(tokens) if values else ()
    held = {
        n: found for n, _, spellings in stretches if (found := next(filter(None, map(values.get, spellings)), None))
    }
    length = max(1, word_length, name_length, *held)
    span = first.span.to(tokens[length - 1].span)
    if name_length == length and entry.prose:
        raise unplaced(span, why="the glossary defines it in words, and not as a column, a formula or a condition")
    item = Item(
        span,
        said[length] if word_length == length else None,
        tuple(entry.senses) if name_length == length else (),
        tuple(held.get(length, ())),
        *((first.literal, first.quoted) if length == 1 else ()),
    )
    return length, _settled(item, lexicon)


def _is_subject_and_verb(tokens: Sequence[Token], senses: Sequence[Sense]) -> bool:
    """ "The most ships built" are ships, although "ship built" would be their column `built`."""
    subject, verb = (token.span.text.lower() for token in tokens[:2])
    is_verb = verb.endswith("ed") or VOCABULARY.get(verb) == Word(Role.VERB)
    return subject.endswith("s") and is_verb and any(words(sense.table) == words(subject) for sense in senses)


def _settled(item: Item, lexicon: Lexicon) -> Item:
    """Decides between English and the rest, where they clash."""
    if not item.is_known and not item.word and lexicon.is_verb(item.span.text):
        return replace(item, word=Word(Role.VERB))
    if not item.word:
        return item
    if item.values and (item.role is Role.VERB or any(_stands_out(item.span, found.value) for found in item.values)):
        return replace(item, word=None)
    if item.word.about:
        return Item(item.span, item.word, tuple(sense for name in item.word.about for sense in lexicon.senses(name)))
    # `valid_from` does not make a column of "from".
    senses = [sense for sense in item.senses if sense.loose == 0 or item.role not in SMALL - {Role.VERB}]
    return replace(item, values=(), senses=tuple(senses))


def _stands_out(span: Span, value: str) -> bool:
    """Typed with the value's own capitals, as the code IN is and the word "in" is not."""
    opens_sentence = span.question[: span.start].rstrip()[-1:] in ".?!"
    return span.text == value and not value.islower() and not opens_sentence and not span.question.isupper()


def _may_be_value(item: Item) -> bool:
    if item.role is Role.VERB or not (item.word or item.senses):
        return True
    return item.span.text != item.span.text.lower() and item.span.start > 0


def _stretches(tokens: Sequence[Token]) -> Iterator[tuple[int, Span, tuple[str, ...]]]:
    """Each run of tokens from the first, and how a value might spell it: in the singular, or with a full stop."""
    first = tokens[0]
    if first.quoted:
        yield 1, first.span, (first.quoted, f"{first.quoted}.")
    elif isinstance(first.literal, Variable):
        yield 1, first.span, (first.literal.value,) if isinstance(first.literal.value, str) else ()
    else:
        for length, last in enumerate(tokens[:_LONGEST_VALUE], 1):
            span = first.span.to(last.span)
            if any(map(str.isalnum, span.text)):
                singular = span.text.removesuffix("s") if len(span.text) > 3 else span.text
                yield length, span, (span.text, f"{span.text}.", singular)


def _merged(spans: list[Span]) -> list[Span]:
    merged = spans[:1]
    for span in spans[1:]:
        if span.question[merged[-1].end : span.start].strip(" -_'’"):
            merged.append(span)
        else:
            merged[-1] = merged[-1].to(span)
    return merged
