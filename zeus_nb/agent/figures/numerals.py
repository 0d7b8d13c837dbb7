"""Finds the numbers and dates of a text, and works out which values each could stand for."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal

Kind = Literal["number", "year", "date", "selection", "fraction"]
"""A `selection` counts rows that the sentence picks out, as in "the top 3". A `fraction` is in words."""

Unit = Literal["plain", "money", "percent", "points", "times"]

Day = tuple[int | None, int, int]
"""Year (if one was written), month and day."""


@dataclass(frozen=True)
class Rounding:
    """A written value, and the range of values that may fairly be written so."""

    value: Decimal
    low: Decimal
    high: Decimal

    def times(self, factor: Decimal | int) -> "Rounding":
        return Rounding(self.value * factor, self.low * factor, self.high * factor)


@dataclass(frozen=True, kw_only=True, eq=False)
class Numeral:
    """A number or a date, as it is written."""

    text: str
    start: int
    end: int
    kind: Kind = "number"
    roundings: tuple[Rounding, ...] = ()
    """Usually one. "5m" is five million, or five metres."""
    days: tuple[Day, ...] = ()
    """For a date. 3/5/2013 is either of two."""
    unit: Unit = "plain"
    sign: int = 0
    """1 or -1 if it is written with a plus or a minus. The roundings are of its size alone."""
    bound: bool = False
    """Whether it is written as a threshold: "more than 15"."""

    def may_be(self, number: float) -> bool:
        return any(rounding.low <= number <= rounding.high for rounding in self.roundings)


_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())} | {
    word: 20 + 10 * n for n, word in enumerate(_TENS.split())
}
_SCALE_WORDS = {"dozen": 12, "hundred": 100, "thousand": 10**3, "lakh": 10**5, "million": 10**6, "crore": 10**7}
_SCALE_WORDS |= {"billion": 10**9, "trillion": 10**12}
_SCALE_LETTERS = {"k": 10**3, "m": 10**6, "mm": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9, "t": 10**12, "tn": 10**12}
_SCALES = _SCALE_WORDS | _SCALE_LETTERS
_ALSO_UNITS = ("m", "mm", "t")
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]

# Not \w: Chinese and Japanese put no space around a figure, and Markdown puts underscores there.
_LETTER = "A-Za-zÀ-ÖØ-öø-ӿ"
MONTH = (
    r"(?-i:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\b"
)
_YEAR = r"(?:19|20)\d\d"
_ENDS = r"(?![.,]?\d|%)"
_DAY = rf"(?:3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?\b{_ENDS}"
_DAYS = rf"{_DAY}(?:[-–]{_DAY})?"
_DATE = rf"""
    {_YEAR}[-/.]\d\d?[-/.]\d\d?(?!\d) | \d\d?/\d\d?/(?:{_YEAR}|\d\d)\b | \d\d?[-.]\d\d?[-.]{_YEAR}\b
  | {_DAYS}(?:\ of)?[ -]{MONTH}(?:\.?,?[ -]{_YEAR}\b)? | (?<!\bin\ ){MONTH}\.?\ (?:the\ )?{_DAYS}(?:,?\ {_YEAR}\b)?
"""
_NO_FIGURE = rf"""
    https?://\S+ | (?:\#|No\.\ ?)\d\d?\b{_ENDS} | per\ 10*(?:,000)*\b{_ENDS}
  | T?\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:?\d\d)?(?:\ ?[ap]\.?m\b)? | \d\d?\ ?(?:[ap]\.?m\b|o['’]clock)
  | (?:{MONTH}\.?,?|[QH][1-4]|FY)\ (?:of\ )?{_YEAR}\b | {_YEAR}[-/](?:0[1-9]|1[0-2]|[QHW]\d\d?)\b
  | (?:19|20)\d0['’]?s\b | (?:low|mid|high|their)[ -][$€£]?\d+0s\b | {_YEAR}[-–/]\d\d\b{_ENDS}
  | (?:{_TENS.replace(" ", "|")})-(?:first|second|third|\w+th)\b
  | (?:{"|".join(_WORDS)})[ -](?:thirds?|quarters|fifths?|tenths?)\b
  | (?:{"|".join(_WORDS)})\ (?:(?:[a-z]+\ )?in|out\ of)\ (?:every\ )?(?:three|four|five|ten|twenty)\b
"""
_DIGITS = r"""
    [1-9]\d{0,2}(?:,\d\d){0,8}(?:,\d{3}){1,25}(?!\d)(?:\.\d+)?
  | [1-9]\d{0,2}(?:[ '’\u00a0\u2009\u202f]\d{3}){1,25}(?!\d|,\d{3})(?:[.,]\d+)?
  | [1-9]\d{0,2}(?:\.\d{3}){1,25},\d+ | [1-9]\d{0,2}(?:\.\d{3}){2,25}
  | (?<!\d,)\d+,(?:\d\d?|(?<=\b0,)\d+)(?!,?\d) | (?:\d{1,80}(?:\.\d{1,80})?|(?<!\.)\.\d{1,80})(?:e[-+]?\d{1,3}\b)?
"""
_WORD, _SCALE_WORD = f"(?:{'|'.join(_WORDS)})", f"(?:{'|'.join(_SCALE_WORDS)})"
_BELOW_100 = rf"(?:(?:{_TENS.replace(' ', '|')})[ -](?:{'|'.join(_SMALL.split()[1:10])})|{_WORD})\b"
_SPELLED = rf"""
    (?:{_BELOW_100}|(?:half\ )?a(?=\ {_SCALE_WORD}\b))
    (?:\ {_SCALE_WORD}\b(?:(?:\ and)?\ {_BELOW_100})?){{0,8}}
"""
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fifth": 5, "tenth": 10}
_FRACTION = rf"""
    (?:(?<!first\ )(?<!second\ )(?<!the\ )half | (?:a|{_WORD})[ -](?:third|quarter|fifth|tenth)s?)
    (?=\ (?:of|the)\ (?!a\b|{_YEAR}))
"""
_UNIT = r"(?:[a-z]{3,}|x|s|ms|h|hr|d|yr|km|cm|mi|ft|kg|g|lb|oz|ml|[kmgt]b|p[pct]|pts|bp)"
_TOKEN = re.compile(
    rf"""
    (?<![{_LETTER}\d])(?:
        (?P<date>{_DATE}) | (?P<fraction>{_FRACTION}) | {_NO_FIGURE}
      | (?:
            (?P<minus>(?<![%)\-–−])[-–−](?=\S)|(?:minus|negative)\ )?
            (?(minus)[$€£¥₹]?|(?:USD|EUR|GBP)?)(?P<digits>(?>{_DIGITS}))
            (?:[ \u00a0-](?P<scale>{_SCALE_WORD}|bn|mn)\b | (?P<letter>{"|".join(_SCALE_LETTERS)})\b)?
          | (?P<spelled>{_SPELLED})
        )
        (?P<percent>[ \u00a0\u202f]?(?:%|per\ ?cent\b|pct\b))?
        (?=(?-i:{_UNIT}|[KMGT]B|kWh?|USD|EUR|GBP)\b|[^{_LETTER}\d]|$)(?!\.\d|_[{_LETTER}\d])
      | [{_LETTER}\d]+(?:(?:_|[-.](?=\d))[{_LETTER}\d]+)*  # Any other word, and with it the digits of a name.
    )
    """,
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)


def _before(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{words})[\s*_$€£¥₹]*$", re.IGNORECASE)


_ABOUT = _before(r"\b(?:about|around|roughly|approx\w*\.?|some|circa|close to|near|nearly|almost)|[~≈]")
_ABOVE = _before(r"\b(?:over|above|(?:more|greater|higher|longer) than|at least|exceed\w*|upwards of)|[>≥]")
_BELOW = _before(r"\b(?:under|below|(?:less|fewer|lower|shorter) than|at most|up to|within|nearly|almost)|[<≤]")
_OR_MORE = re.compile(r"\+|(?: \w+)? or (?:more|over|above|longer|higher)\b")
_OR_LESS = re.compile(r"(?: \w+)? or (?:less|fewer|under|below|lower)\b")
_PICKS = _before(r"\b(?:top|bottom|first|last|next|past|previous|prior|other|remaining|these|those)[ -]")
_PICKED = re.compile(r" (?:others?\b|more[.,;)]|(?:most|least|best|worst|(?!interest|west)\w{3,}est)\b)")
_SURELY_YEAR = _before(r"\b(?:in|since|during|until|through(?:out)?|years?|before|after|early|late|mid|fiscal)[ -]")
_PERHAPS_YEAR = _before(rf"\b(?:(?<!total )(?<!count )of|for|from|between|the|{_YEAR} ?(?:to|and|vs\.?|[-–/,]))")
_PLUS = re.compile(r"(?<![\w%])\+[$€£¥₹]?$")
_CURRENCY = re.compile(r"[$€£¥₹]")
_POINTS = re.compile(r"[ -]?(?:(?:percentage|margin)[ -])?(?:points?|pts?|pp)\b")
_BASIS_POINTS = re.compile(r" ?(?:basis points?|bps?)\b")
_TIMES = re.compile(r" ?(?:×|x\b|times\b)|-?fold\b")
_PLURAL = re.compile(r" (?!was\b|is\b|has\b|as\b)[a-z]+s\b")
_RANGE = re.compile(r" ?[-–—] ?[$€£¥₹]?| (?:to|and) [$€£¥₹]?")
_ENGLISH = re.compile(r"\b(?:the|is|are|were|of|with|had|has|and|at)\b", re.IGNORECASE)
# "One" is mostly a pronoun, and "Four Corners" is a name.
_NOT_COUNTING = re.compile(rf"(?i:one\b(?! {_SCALE_WORD}| ?%| percent))|(?<=[a-z,] )[A-Z][a-z]+ [A-Z]")
_LIST_ITEM = re.compile(r"^[ \t]*(\d\d?)[.)] ", re.MULTILINE)
_CONTEXT = 24

# A little over a half, because the model rounds values that were already rounded for it.
_HALF = Decimal("0.505")


def find_numerals(text: str) -> list[Numeral]:
    """The numbers and dates of a text, in order. Times, ordinals and the digits of names are not figures."""
    english = bool(_ENGLISH.search(text))
    items = list(_LIST_ITEM.finditer(text))
    numbering = {item.start(1) for item in items} if items and items[0][1] == "1" else set()
    numerals: list[Numeral] = []
    for match in _TOKEN.finditer(text):
        if match["date"]:
            numerals.append(
                Numeral(text=match[0], start=match.start(), end=match.end(), kind="date", days=_days(match[0]))
            )
        elif match["fraction"]:
            numerals.append(_fraction(match))
        elif match.start() in numbering:
            continue
        elif match["digits"] or (match["spelled"] and not _NOT_COUNTING.match(text, match.start())):
            numeral = _number(match, english)
            if numerals and _RANGE.fullmatch(text, numerals[-1].end, numeral.start):
                numerals[-1] = _opening_range(numerals[-1], match, numeral.unit)
            numerals.append(numeral)
    return numerals


def _number(match: re.Match[str], english: bool) -> Numeral:
    before = match.string[max(match.start() - _CONTEXT, 0) : match.start()]
    after = match.string[match.end() : match.end() + _CONTEXT]
    kind = _kind(match, before, after)
    above = bool(_ABOVE.search(before) or _OR_MORE.match(after))
    below = bool(_BELOW.search(before) or _OR_LESS.match(after))
    about = bool(_ABOUT.search(before))
    if match["spelled"]:
        amounts = [_spelled(match["spelled"])]
    else:
        letter = match["letter"] or ""
        scales = [_scale(match), *([1] if letter in _ALSO_UNITS else [])]
        amounts = [(value, scale) for value in _values(match["digits"], english) for scale in scales]
    roundings = []
    for value, scale in amounts:
        rough = kind == "number" and (about or above or below or _looks_rounded(value))
        rounding = _rounding(value, rough, above, below)
        if value == 1 and scale > 1:  # 600,000 rounds to "1 million" only in arithmetic.
            rounding = replace(rounding, low=max(rounding.low, Decimal("0.9")))
        roundings.append(rounding.times(Decimal("0.01") if _BASIS_POINTS.match(after) else scale))
    return Numeral(
        text=match[0],
        start=match.start(),
        end=match.end(),
        kind=kind,
        roundings=tuple(roundings),
        unit=_unit(match, before, after),
        sign=-1 if match["minus"] else int(bool(_PLUS.search(before))),
        bound=above or below,
    )


def _fraction(match: re.Match[str]) -> Numeral:
    """Words such as "two-thirds", as a rough percentage."""
    *count, part = re.findall(r"\w+", match[0].lower())
    value = Decimal(100 * _WORDS.get("".join(count), 1)) / _PARTS[part.removesuffix("s")]
    before, slack = match.string[max(match.start() - _CONTEXT, 0) : match.start()], min(value / 8, Decimal(5))
    low, high = (0 if _ABOVE.search(before) else 3 if _BELOW.search(before) else 1), (4 if _ABOVE.search(before) else 1)
    rounding = Rounding(value, value - min(low, 2) * slack, value + high * slack)
    return Numeral(
        text=match[0], start=match.start(), end=match.end(), kind="fraction", roundings=(rounding,), unit="percent"
    )


def _kind(match: re.Match[str], before: str, after: str) -> Kind:
    if re.fullmatch(_YEAR, match[0]):
        dated = _SURELY_YEAR.search(before) or (_PERHAPS_YEAR.search(before) and not _PLURAL.match(after))
        return "year" if dated else "number"
    whole = match[0].isdigit() or match[0] == match["spelled"]
    return "selection" if whole and (_PICKS.search(before) or _PICKED.match(after)) else "number"


def _unit(match: re.Match[str], before: str, after: str) -> Unit:
    if match["percent"]:
        return "percent"
    if _POINTS.match(after) or _BASIS_POINTS.match(after):
        return "points"
    if _TIMES.match(after) or before.endswith(("multiple of ", "factor of ")):
        return "times"
    return "money" if _CURRENCY.search(before[-1:] + match[0]) else "plain"


def _scale(match: re.Match[str]) -> int:
    return _SCALES.get((match["scale"] or match["letter"] or "").lower(), 1)


def _values(digits: str, english: bool) -> list[Decimal]:
    """What digits mean, whichever marks group them and set off their fraction."""
    digits = re.sub(r"[\s'’]", "", digits)
    point, comma = digits.replace(",", ""), digits.replace(".", "").replace(",", ".")
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits):
        return [Decimal(point)] if english else [Decimal(point), Decimal(comma)]
    ends_in_comma = digits.count(",") == 1 and digits.rfind(",") > digits.rfind(".")
    return [Decimal(comma if ends_in_comma or digits.count(".") > 1 else point)]


def _spelled(words: str) -> tuple[Decimal, int]:
    """The value of number words, and their scale if they are as rough as "two million"."""
    parts = re.findall(r"\w+", words.casefold().replace("half a", "half"))
    if len(parts) == 2 and _SCALE_WORDS.get(parts[1], 0) >= 1000:
        return _worth(parts[0]), _SCALE_WORDS[parts[1]]
    total = group = Decimal(0)
    for word in parts:
        scale = _SCALE_WORDS.get(word, 1)
        group = (group + _worth(word)) * scale
        if scale >= 1000:
            total, group = total + group, Decimal(0)
    return Decimal(int(total + group)), 1


def _worth(word: str) -> Decimal:
    return Decimal({"a": "1", "half": "0.5"}.get(word) or _WORDS.get(word, 0))


def _looks_rounded(value: Decimal) -> bool:
    """Whether its zeros are padding even with no "about": 337,000 but not 300 or 2010."""
    shortest = value.normalize().as_tuple()
    return value >= 1000 and int(shortest.exponent) >= 2 and len(shortest.digits) > 1


def _rounding(value: Decimal, rough: bool, above: bool, below: bool) -> Rounding:
    last_digit = Decimal(1).scaleb(int(value.as_tuple().exponent))
    step = Decimal(1).scaleb(int(value.normalize().as_tuple().exponent)) if rough and last_digit == 1 else last_digit
    # "About 300" does not stretch to 349, nor "over 100" to 199.
    slack = max(last_digit * _HALF, min(step * _HALF, value / 10))
    reach = max(last_digit, min(step, value / 4))
    if above or below:
        return Rounding(value, value - (reach if below else 0), value + (reach if above else last_digit / 200))
    return Rounding(value, value - slack, value + slack)


def _opening_range(first: Numeral, last: re.Match[str], unit: Unit) -> Numeral:
    """In "1.2 to 1.5 million" and "10-20%", the first figure borrows from the last."""
    if not first.text[-1].isdigit() or first.kind == "year":
        return first
    scaled = [rounding.times(_scale(last)) for rounding in first.roundings if _scale(last) > 1]
    return replace(first, roundings=(*scaled, *first.roundings), unit=unit if first.unit == "plain" else first.unit)


def _days(written: str) -> tuple[Day, ...]:
    numbers = [int(digits) for digits in re.findall(r"\d+", written)]
    if name := re.search(MONTH, written):
        year = numbers.pop() if numbers[-1] > 31 else None
        return tuple((year, MONTHS.index(name[0][:3].lower()) + 1, day) for day in numbers)
    first, second, third = numbers
    if first > 99:
        return ((first, second, third),)
    year = third if third > 99 else None
    return (year, first, second), (year, second, first)
