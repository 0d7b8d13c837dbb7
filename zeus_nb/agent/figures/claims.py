"""Reads what a text says of each of its figures: which row, period and column it is of, and which way it moved."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from zeus_nb.agent.figures.numerals import Numeral
from zeus_nb.agent.figures.tags import PERIODS, RowTag, TagMention, Tags, axes, tags_of
from zeus_nb.agent.figures.values import measure_words


def _any(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words})\b", re.IGNORECASE)


_ROSE = (
    r"r[io]s(?:e[sn]?|ing)|gr[eo]w(?:n|s|th|ing)?|increas\w+|(?<!ma[kd]e )(?<!makes )(?<!making )(?<!gave )up(?! to)"
    r"|climb\w*|jump\w*|gain\w*|surg\w+|soar\w*|rebound\w*"
    r"|expand\w*|uplift|doubl\w+|tripl\w+"
)
_FELL = (
    r"f[ae]ll(?:s|en|ing)?|drop\w*|declin\w+|decreas\w+|down|shr[aiu]nk\w*|dip\w*|slip\w*|slid\w*|slump\w*|s[aiu]nk"
    r"|plung\w+|plummet\w*|contract(?:ed|ion)|eas(?:ed|ing)|reduction|tumbl\w+|collaps\w+|halv\w+|gave up"
)
_MORE = "more|higher|above|ahead|greater|larger|bigger|longer|later|warmer|hotter|older|heavier|wetter|extra|dearer"
_LESS = "less|fewer|lower|below|behind|smaller|shorter|sooner|earlier|cooler|colder|younger|lighter|drier|short|cheaper"
_LOSS = r"los[st]\w*|los(?:e|es|ing)|deficits?|negative|minus|red|unprofitable|underwater|shortfall"
_HEDGE = r"(?:by|of|a|an|just|only|about|around|roughly|nearly|almost|over|some|another|further|full|net|\w+ly|[~≈])"
_OPENING = r"\s*[(+$€£¥₹]*$"
_UNIT = r"[\s°]*(?:(?:percentage |basis )?(?!(?:and|or|but|is|was|in|to|with|for)\b)\w+ )?"

_MOVED_BEFORE = re.compile(rf"\b(?:({_ROSE})|{_FELL})(?: +{_HEDGE})*{_OPENING}", re.IGNORECASE)
_MOVED_AFTER = re.compile(
    rf"{_UNIT}(?:(rise|increase|gain|jump|growth)|fall|drop|decline|decrease|dip|reduction)\b", re.IGNORECASE
)
_COMPARED = re.compile(rf"{_UNIT}(?:({_MORE})|{_LESS})\b", re.IGNORECASE)
_MOVEMENT = re.compile(rf"\b(?:({_ROSE})|{_FELL})\b", re.IGNORECASE)
_LEVEL = re.compile(rf"\b(from|to)(?: +{_HEDGE})*{_OPENING}", re.IGNORECASE)
_ARROW = re.compile(r"\s*(?:→|->)\s*[+$€£]*$")
_LOSS_BEFORE = re.compile(rf"\b(?:{_LOSS})(?: +{_HEDGE})*{_OPENING}", re.IGNORECASE)
_LOSS_AFTER = re.compile(r"\s*(?:net )?(?:loss|deficit|in (?:losses|the red))\b", re.IGNORECASE)
_PROFIT_BEFORE = re.compile(rf"\b(?:profits?|surplus|ma[dk]es?|earn\w*)(?: +{_HEDGE})*{_OPENING}", re.IGNORECASE)
_PROFIT_AFTER = re.compile(r"\s*(?:in |of )?(?:profit|surplus)\b", re.IGNORECASE)
_BELOW_ZERO = _any(
    rf"{_LOSS}|early|ahead|under\w*|beneath|below|costs?|costing|ow(?:e[sd]?|ing)|debt|overdra\w+|refund\w*|spen[dt]\w*"
    r"|outflows?|withdr\w+|sav(?:ed|ings?)|drag\w*|eras\w+|wip\w+|drain\w*|bleed\w*|(?<=°)[WS]|(?<=° )[WS]"
)
_DOWNWARD = _any(rf"{_FELL}|{_LESS}|reduc\w+|cut\w*|faster|differ\w*|gap|swing|change|worse\w*|made up")

_THAN = (
    r"than|vs\.?|versus|against|compared (?:with|to)|ahead of|behind|above|below|unlike|times|twice|double"
    r"|outside|except|excluding|without|besides|after|before|not|non"
)
_OBJECT = re.compile(
    rf"\b(?:{_THAN}|trails?|leads|beats?|exceeds?|matches|overt\w+)[ -]"
    r"(?:(?:the|that|those|of|in|for|its|a|\w+-\w+) )*$",
    re.IGNORECASE,
)
_BASE_PERIOD = re.compile(r"\b(?:from|on|over|since|(?<=% )of) (?:the )?$", re.IGNORECASE)
_BREAK = re.compile(
    rf"[,;:]\s(?!\s*(?:at|with)?{_OPENING})|[;—]|\s[-–]\s(?!{_OPENING})|\)|\b(?:and|or|but|while|whereas|yet|then|which|{_THAN})\b"
)
_ELSEWHERE = _any(
    r"others?|rest|next|remaining|else\w*|previous\w*|prior|earlier|ago|last|out of|total|overall|all|company\w*"
    r"|combined|together|rang\w+|between|followed|(?:peak|high|low|average) of"
)
_SUPERLATIVE = r"top|bottom|best|worst|peak\w*|leader|most|least|first|\w{3,}est"
_OTHERS = _any(r"others?|rest|remain\w+|else\w*|next|previous|prior")
_TIED = re.compile(
    rf"[\s°%]*(?:(?!(?:and|or|but|while|up|down|{_THAN})\b)[\w-]+ +){{0,4}}?"
    r"(?:in|for|at|on|during|among|from|by) +(?:the +)?"
)
_JOINED = re.compile(r"\s*(?:,|,? ?(?:and|or|&|to|through|vs\.?|versus)|[-–/])\s*(?:the )?")
_SENTENCE_END = re.compile(r"(?<!\bvs)(?<!\bInc)(?<!\bSt)(?<!\be\.g)(?<!\bapprox)[.!?]\s+(?=[^a-z\s])|\n")
_CONTINUES = re.compile(r"\s*(?:[-•|]|\d+[.)] )|  \s*[a-z]|.{0,20}\b(?i:they|them|these|those|together|combined)\b")
_GOES_ON = re.compile(r"(?: in \w+)?,? ?(?:(?:up |down )?to|→|->|from|vs\.?|versus|against|or) ?[+$€£]*")
_NOUN = re.compile(
    r"[\s°]*(?:(?:in|of) (?:(?:the|all|its|total) )*)?([^\W\d]+)(?: ([^\W\d]+))?(?![\w ]{0,4} [-$€£]*\d)"
)
_NOT_A_NOUN = _any(r"in|of|on|for|at|to|and|or|but|is|was|from|with|by|vs|versus|each|an?|the|while|last|this|against")


@dataclass(frozen=True)
class Subject:
    """The labels or periods, of one dimension, that a figure seems to be given to."""

    tags: Tags
    firm: bool
    """Whether the grammar leaves little doubt: "West had 95", or "95 in the West"."""


@dataclass(eq=False)
class Sentence:
    text: str
    start: int
    mentions: list[TagMention]
    lead_in: str = ""
    """The header of its table, or the line that opens its list."""
    previous: "Sentence | None" = None
    """The sentence before it on the same line."""
    claims: list["Claim"] = field(default_factory=list)
    around: set[RowTag] = field(default_factory=set)
    """What its paragraph, its heading and the question name."""
    asked: Tags = frozenset()
    asked_words: frozenset[str] = frozenset()
    paragraph: list["Sentence"] = field(default_factory=list)

    @cached_property
    def tags(self) -> Tags:
        return tags_of(self.mentions)

    @cached_property
    def words(self) -> frozenset[str]:
        return measure_words(f"{self.lead_in} {self.text}")

    @cached_property
    def topic(self) -> Tags:
        """What it names or, if it names nothing, what the sentence before it is about."""
        return self.tags or (self.previous.topic if self.previous else self.asked)

    @cached_property
    def words_around(self) -> frozenset[str]:
        return frozenset().union(*(sentence.words for sentence in self.paragraph), self.asked_words)

    @cached_property
    def sizes(self) -> set[int]:
        """The small counts that it and the sentence before it give, as in "the top three"."""
        claims = [*self.claims, *(self.previous.claims if self.previous else ())]
        counts = (claim.numeral.roundings[0].value for claim in claims if claim.numeral.unit == "plain")
        return {int(count) for count in counts if 2 <= count <= 25 and count % 1 == 0}

    @cached_property
    def lists(self) -> list[list[TagMention]]:
        """Its mentions, with those together that it lists: "East, West and South"."""
        groups: list[list[TagMention]] = []
        for mention in self.mentions:
            is_alike = groups and (axes(groups[-1][-1].tags) == {"time"}) == (axes(mention.tags) == {"time"})
            if is_alike and _JOINED.fullmatch(self.between(groups[-1][-1].end, mention.start)):
                groups[-1].append(mention)
            else:
                groups.append([mention])
        return groups

    @cached_property
    def listed_tags(self) -> list[Tags]:
        """The tags of each list of several."""
        return [tags_of(group) for group in self.lists if len(group) > 1]

    def listed_with(self, mention: TagMention) -> Tags:
        return tags_of(next(group for group in self.lists if mention in group))

    def between(self, start: int, end: int | None = None) -> str:
        """Its text between two offsets of the whole text."""
        return self.text[max(start - self.start, 0) : None if end is None else max(end - self.start, 0)]

    def is_object(self, mention: TagMention) -> bool:
        """Whether something is compared with it, as in "more than the East" or "up on 2019"."""
        before = self.between(mention.start - 30, mention.start)
        is_period = any(tag.dimension in PERIODS and tag.dimension != "day" for tag in mention.tags)
        return bool(_OBJECT.search(before) or (is_period and _BASE_PERIOD.search(before)))


@dataclass(eq=False)
class Claim:
    """A figure, with what its sentence says of it."""

    numeral: Numeral
    sentence: Sentence
    before: str
    """The words since the figure before it."""
    after: str
    previous: "Claim | None"
    """The figure before it in the sentence."""
    header: str = ""
    """The heading of its column, in a Markdown table."""
    header_tags: Tags = frozenset()

    @cached_property
    def moved(self) -> int:
        """1 or -1 if it is the size of a rise or of a fall, as in "fell by 200"."""
        match = _MOVED_BEFORE.search(self.before) or (not self.level and _MOVED_AFTER.match(self.after))
        if not match and self.previous and re.fullmatch(r"(?: \w+)?\s*(?:\(|,? or )\s*[$€£]?", self.before):
            is_restated = self.previous.numeral.unit != self.numeral.unit and re.match(r"\s*[),.;]|$", self.after)
            return self.previous.moved if is_restated else 0  # "Fell 25% ($300)".
        return (1 if match[1] else -1) if match and self.numeral.unit != "times" and not self.compared else 0

    @cached_property
    def compared(self) -> int:
        """1 or -1 if it says how much more or less one thing is than another."""
        match = _COMPARED.match(self.after)
        dated = re.match(r"\s*(?:a|the|one) \w+ (?:earlier|later)", self.after)  # "17,885 a year earlier".
        return (1 if match[1] else -1) if match and not dated and self.numeral.unit != "times" else 0

    @cached_property
    def direction(self) -> int:
        return self.numeral.sign or self.moved or self.compared

    @cached_property
    def words_after(self) -> frozenset[str]:
        return measure_words(_BREAK.split(self.after)[0])

    @cached_property
    def is_comparison(self) -> bool:
        return bool(self.moved or self.compared or self.numeral.unit == "points")

    @cached_property
    def baseline(self) -> Tags:
        """What it is compared with, as in "up 5% on February" or "5 more than the East"."""
        mention = next((one for one in self.sentence.mentions if one.start >= self.numeral.end), None)
        gap = self.sentence.between(self.numeral.end, mention.start) if mention else ""
        is_next = mention and mention.sure and re.fullmatch(r"[-\sa-z]{0,30}", gap) and self.sentence.is_object(mention)
        return self.sentence.listed_with(mention) if mention and is_next and self.is_comparison else frozenset()

    @cached_property
    def header_scales(self) -> list[float]:
        """What a value is multiplied by under a heading such as "Sales ($k)"."""
        unit = re.search(r"[($€£](k|m|000)s?\)|\b(thousand|million)s\b", self.header, re.IGNORECASE)
        return [1e-6 if (unit[1] or unit[2])[0] in "mM" else 1e-3] if unit else []

    @cached_property
    def loosely_named(self) -> Tags:
        """The labels that the words around it may name, too loosely to be its subject."""
        span = range(self.numeral.start - len(self.before), self.numeral.end + len(self.after))
        return tags_of(one for one in self.sentence.mentions if not one.sure and one.start in span)

    @cached_property
    def level(self) -> str:
        """The "from" or "to" before it, if there is one."""
        if match := _LEVEL.search(self.before):
            return match[1].lower()
        return "to" if _ARROW.match(self.before) and self.previous else "from" if _ARROW.match(self.after) else ""

    @cached_property
    def trend(self) -> int:
        """1 or -1 by the last word of rising or falling in its clause."""
        words = list(_MOVEMENT.finditer(re.split(r"[,;:(]|\b(?:and|but|while|then)\b", self.before)[-1]))
        return (1 if words[-1][1] else -1) if words else 0

    @cached_property
    def is_loss(self) -> bool:
        return bool(_LOSS_BEFORE.search(self.before) or _LOSS_AFTER.match(self.after))

    @cached_property
    def may_be_negative(self) -> bool:
        """Whether words stand in for a minus sign, as in "lost 500" or "5 minutes early"."""
        if self.is_loss or self.moved < 0 or self.compared < 0:
            return True
        if self.header and any(claim.numeral.sign < 0 for one in self.sentence.paragraph for claim in one.claims):
            return False
        context = f"{self.sentence.lead_in} {self.sentence.text}"
        losing = _BELOW_ZERO.search(self.before)
        if self.moved or _PROFIT_BEFORE.search(self.before) or (_PROFIT_AFTER.match(self.after) and not losing):
            return False
        return bool(_BELOW_ZERO.search(context) or (not self.level and _DOWNWARD.search(context)))

    @cached_property
    def clause(self) -> str:
        """The words before it, back to the last comma or conjunction."""
        return _BREAK.split(self.before)[-1]

    @cached_property
    def points_elsewhere(self) -> bool:
        """Whether its words turn away from the row last named, as in "against 12%" or "the next had 95"."""
        named = [one.end for one in self.sentence.mentions if one.end <= self.numeral.start]
        since = self.sentence.between(max([self.numeral.start - len(self.before), *named]), self.numeral.start)
        has_subject = named or re.search(r"\b(?:it|its|they|their)\b", self.clause, re.IGNORECASE)
        superlative = (
            rf"(?:^|\W\W|\b(?:and|but|while|of|to) )(?:the|our) (?:{_SUPERLATIVE})" if has_subject else _SUPERLATIVE
        )
        return bool(
            re.search(rf"\b(?:{_THAN}|no|none|every|each)\b", since, re.IGNORECASE)
            or (self.previous and self.before.startswith(" and ") and "between" in self.previous.before)
            or _ELSEWHERE.search(f"{since} {re.split(r'[,;(]| and | but | of | than ', self.after)[0]}")
            or re.search(rf"(?:{superlative})\b", since.strip() if not named else since, re.IGNORECASE)
        )

    @cached_property
    def free_tags(self) -> Tags:
        """What its sentence names without giving it to another figure."""
        others = [claim for claim in self.sentence.claims if claim is not self]
        taken = [mention for mention in self.sentence.mentions if any(other.owns(mention) for other in others)]
        timed = (mention for mention in taken if mention.end <= self.numeral.start and axes(mention.tags) == {"time"})
        return tags_of(one for one in self.sentence.mentions if one not in taken) | tags_of(timed)

    def owns(self, mention: TagMention) -> bool:
        """Whether a mention is bound to it: "95 in the West", or "the West's 95"."""
        return mention is self.tied or bool(
            re.fullmatch(r"['’]s? +[$€£¥₹]?", self.sentence.between(mention.end, self.numeral.start))
        )

    @cached_property
    def noun(self) -> frozenset[str]:
        """The words that say what it counts or measures, as in "95 orders" or "$5 of profit"."""
        match = _NOUN.match(self.after)
        if not match or _NOT_A_NOUN.fullmatch(match[1]):
            return frozenset()
        return measure_words(match[1] if not match[2] or _NOT_A_NOUN.fullmatch(match[2]) else f"{match[1]} {match[2]}")

    @cached_property
    def words(self) -> frozenset[str]:
        """The words nearest to it, among which its measure may be named."""
        implied = "profit" if self.is_loss or _PROFIT_BEFORE.search(self.before) else ""
        own = self.noun | measure_words(f"{self.header or self.clause} {implied}")
        goes_on = self.previous and not self.header and not self.noun and _GOES_ON.fullmatch(self.before)
        return own | self.previous.words if self.previous and goes_on else own

    @cached_property
    def subjects(self) -> dict[str, Subject]:
        """For each dimension that is named near it, what it is said of."""
        found: dict[str, Subject] = {}
        for tags, firm in self._possible_subjects():
            for dimension in {tag.dimension for tag in tags} - found.keys():
                found[dimension] = Subject(frozenset(tag for tag in tags if tag.dimension == dimension), firm)
        return found

    @cached_property
    def tied(self) -> TagMention | None:
        """The label or period that follows it, as in "95 in the West"."""
        mention = next((one for one in self.sentence.mentions if one.start >= self.numeral.end), None)
        if not mention or not mention.sure or mention.start - self.numeral.end > len(self.after):
            return None
        gap = self.sentence.between(self.numeral.end, mention.start)
        bracketed = gap.strip() == "(" and self.sentence.between(mention.end).startswith(")")
        has_own_figure = re.match(r"['’]s|:| \(?[-+$€£]*\d", self.sentence.between(mention.end))
        tied = (_TIED.fullmatch(gap) or gap == " ") and not self.sentence.is_object(mention) and not has_own_figure
        return mention if bracketed or tied else None

    def _possible_subjects(self) -> Iterator[tuple[Tags, bool]]:
        """Likeliest first."""
        sentence, start = self.sentence, self.numeral.start
        yield self.header_tags, True
        if self.tied:
            yield sentence.listed_with(self.tied), True
        taken = [claim.tied for claim in sentence.claims]
        for mention in reversed([one for one in sentence.mentions if one.end <= start and one.sure]):
            gap = sentence.between(mention.end, start)
            owns = self.owns(mention)
            is_aside = sentence.is_object(mention) and not re.fullmatch(r"[\s(,]*(?:at |with )?[-+$€£]*", gap)
            if not owns and (is_aside or re.match(r"['’]s? +[$€£]?\d|[^(]*\)", gap)):
                continue
            turns = (
                _BREAK.search(gap) or _OTHERS.search(gap) or (self.level == "from" and axes(mention.tags) == {"time"})
            )
            apart = not owns and (turns or sentence.is_object(mention) or mention in taken)
            yield mention.tags if owns else sentence.listed_with(mention), bool(self.header) or not apart
        yield tags_of(one for one in sentence.mentions if one.end <= start and not one.sure and one.is_name), False
        if not any(
            one.end <= start and one.sure and one.tags & self.free_tags and axes(one.tags) != {"time"}
            for one in sentence.mentions
        ):
            yield (sentence.previous.topic if sentence.previous else sentence.asked), False


def read_sentences(
    text: str, numerals: Sequence[Numeral], mentions: Iterable[TagMention], asked: Tags, question: str
) -> list[Sentence]:
    """The sentences of a Markdown text, each with its claims. A row of a table is a sentence."""
    starts = [0, *(end.end() for end in _SENTENCE_END.finditer(text))]
    sentences = [Sentence(text[start:end], start, []) for start, end in zip(starts, [*starts[1:], None], strict=True)]
    for mention in sorted(mentions, key=lambda one: one.start):
        sentences[bisect_right(starts, mention.start) - 1].mentions.append(mention)
    for numeral in numerals:
        _add_claim(sentences[bisect_right(starts, numeral.start) - 1], numeral)
    heading: Tags = frozenset()
    for paragraph in _paragraphs(sentences):
        heading = next((one.tags for one in paragraph if one.text.startswith("#")), heading)
        around = {*asked, *heading, *(tag for one in paragraph for tag in one.tags)}
        for sentence in paragraph:
            sentence.around, sentence.paragraph = around, paragraph
            sentence.asked, sentence.asked_words = asked, measure_words(question)
        _link_lines(paragraph)
    return sentences


def _add_claim(sentence: Sentence, numeral: Numeral) -> None:
    start, last = sentence.start, sentence.claims[-1] if sentence.claims else None
    if last:
        start, last.after = last.numeral.end, sentence.between(last.numeral.end, numeral.start)
    before, after = sentence.between(max(start, numeral.start - 200), numeral.start), sentence.between(numeral.end)
    sentence.claims.append(Claim(numeral, sentence, before, after, last))


def _paragraphs(sentences: Sequence[Sentence]) -> list[list[Sentence]]:
    """Runs of sentences between blank lines. A list or a table belongs with the text that leads into it."""
    paragraphs: list[list[Sentence]] = [[]]
    ended = False
    for sentence in sentences:
        if not sentence.text.strip():
            ended = True
            continue
        if ended and not _CONTINUES.match(sentence.text):
            paragraphs.append([])
        paragraphs[-1].append(sentence)
        ended = bool(re.search(r"\n\s*\n", sentence.text))
    return paragraphs


def _link_lines(paragraph: Sequence[Sentence]) -> None:
    """Give each sentence the one before it, and each row of a list or a table its lead-in."""
    header, lead_in = None, ""
    for previous, sentence in zip([None, *paragraph], paragraph, strict=False):
        if previous and "\n" not in previous.text:
            sentence.previous = previous
        header = (header or sentence) if sentence.text.lstrip().startswith("|") else None
        sentence.lead_in = header.text if header else lead_in
        if sentence.text.rstrip().endswith(":"):
            lead_in = sentence.text
        for claim in sentence.claims if header and header is not sentence else ():
            _read_header(claim, header or sentence)


def _read_header(claim: Claim, header: Sentence) -> None:
    column = claim.sentence.between(claim.sentence.start, claim.numeral.start).count("|")
    cells = header.text.split("|")
    claim.header = (cells[column].strip() if column < len(cells) else "") or " "
    above = (one for one in header.mentions if header.between(header.start, one.start).count("|") == column)
    claim.header_tags = tags_of(above)
    claim.before, claim.after = claim.before.rpartition("|")[2], claim.after.partition("|")[0]
