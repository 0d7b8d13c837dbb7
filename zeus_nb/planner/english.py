"""All the English that the planner knows. Every other word must come from the schema, the glossary or the data."""

from dataclasses import dataclass
from enum import Enum, auto


class Role(Enum):
    # Small words, which lead up to a clause.
    FILLER = auto()
    ASK = auto()
    WHICH = auto()
    THE = auto()
    A = auto()
    ALL = auto()
    BE = auto()
    DO = auto()
    HAVE = auto()
    VERB = auto()
    OF = auto()
    IN = auto()
    FROM = auto()
    TO = auto()
    LEAVE = auto()
    ARRIVE = auto()
    BY = auto()
    PRONOUN = auto()
    AND = auto()
    OR = auto()
    NOT = auto()
    STOP = auto()
    AGAIN = auto()
    # Words that a clause is built around.
    EACH = auto()
    COUNT = auto()
    FUNCTION = auto()
    DISTINCT = auto()
    EXTREME = auto()
    MOST = auto()
    COMMONEST = auto()
    TOP = auto()
    SORT = auto()
    DIRECTION = auto()
    COMPARE = auto()
    MORE = auto()
    THAN = auto()
    WHEN = auto()
    OR_MORE = auto()
    BETWEEN = auto()
    LIKE = auto()
    MISSING = auto()
    NAMED = auto()
    TEXT = auto()
    SHARE = auto()
    RESERVED = auto()


SMALL = frozenset(role for role in Role if role.value < Role.EACH.value)
LINKING = frozenset({Role.HAVE, Role.VERB, Role.NOT})
DIRECTIONS = frozenset({Role.FROM, Role.TO, Role.LEAVE, Role.ARRIVE})
PREPOSITIONS = DIRECTIONS | {Role.OF, Role.IN, Role.BY}


@dataclass(frozen=True)
class Word:
    role: Role
    value: str = ""
    """A function, an operator or a direction."""
    about: tuple[str, ...] = ()
    """What a column must be called for the word to stand for it: `older` is about an age."""


_PHRASES = {
    Word(Role.FILLER): "me, us, please, there, we, i, you, can, could, would like, want, to see, to know, also, either,"
    " respectively, corresponding, in total, overall, altogether, exist, ever, in the data, in the dataset,"
    " in the database, rows of, records of, information about, information on, as well, yet, listed, (, )",
    Word(Role.ASK): "what, what's, show, list, give, find, return, get, tell, display, compute, calculate, name the,"
    " name all",
    Word(Role.WHICH): "which, who, that, where",
    Word(Role.THE): "the",
    Word(Role.A): "a, an, any, some",
    Word(Role.ALL): "all",
    Word(Role.BE): "is, are, was, were, be, been",
    Word(Role.DO): "do, does, did",
    Word(Role.HAVE): "has, have, had, having, with, whose",
    Word(Role.VERB): "use, uses, used, using, belong, belongs, belonging, own, owns, owned, correspond, corresponds,"
    " occur, occurs, occurred, happen, happened, go, goes, going, went, come, comes, came, located, based, live,"
    " lives, living, make, makes, made, associated, shared, appear, appears, placed,"
    " produce, produces, produced, created, built, take place, takes place, took place",
    Word(Role.OF): "of, for, among, across, corresponding to",
    Word(Role.IN): "in, at, on, during",
    Word(Role.FROM): "from, out of",
    Word(Role.TO): "to, into",
    Word(Role.LEAVE): "leave, leaves, leaving, left, depart, departs, departed, departing",
    Word(Role.ARRIVE): "arrive, arrives, arrived, arriving",
    Word(Role.BY): "by",
    Word(Role.PRONOUN): "they, them, their, it, its, those, these",
    Word(Role.AND): "and, but, as well as, along with, together with, &",
    Word(Role.OR): "or, nor",
    Word(
        Role.NOT
    ): "not, no, neither, never, without, except, excluding, other than, outside, don't, doesn't, didn't, isn't,"
    " aren't, wasn't, weren't, hasn't, haven't",
    Word(Role.STOP): ". , ? , ! , ; , :",
    Word(Role.AGAIN): "what about, how about, now, same, only, just, instead",
    Word(Role.EACH): "each, every, per, grouped by, group by, broken down by, split by",
    Word(Role.EACH, about=("year",)): "yearly",
    Word(Role.EACH, about=("quarter",)): "quarterly",
    Word(Role.EACH, about=("month",)): "monthly, over time",
    Word(Role.EACH, about=("week",)): "weekly",
    Word(Role.EACH, about=("day",)): "daily",
    Word(Role.COUNT, "many"): "how many, count, count the number of, count of",
    Word(Role.COUNT, "number"): "number of, frequency",
    Word(Role.FUNCTION, "sum"): "total, sum, combined, how much",
    Word(Role.FUNCTION, "avg"): "average, mean, avg",
    Word(Role.FUNCTION, "median"): "median",
    Word(Role.FUNCTION, "stddev"): "standard deviation",
    Word(Role.DISTINCT): "distinct, different, unique",
    Word(Role.EXTREME, "max"): "maximum, max, highest, largest, greatest, biggest",
    Word(Role.EXTREME, "min"): "minimum, min, lowest, smallest",
    Word(Role.MOST, "max"): "most",
    Word(Role.MOST, "min"): "fewest, least",
    Word(Role.COMMONEST, "max"): "most common, most frequent, commonest",
    Word(Role.COMMONEST, "min"): "least common, least frequent, rarest",
    Word(Role.TOP, "max"): "top",
    Word(Role.TOP, "min"): "bottom",
    Word(Role.TOP): "first",
    Word(Role.SORT): "sorted, sort, ordered, order, in order, in the order, sort the results, order the results",
    Word(Role.DIRECTION, "min"): "ascending, increasing, asc, low to high",
    Word(Role.DIRECTION, "max"): "descending, decreasing, desc, high to low, reverse alphabetical",
    Word(Role.DIRECTION): "alphabetical, alphabetically, lexicographical",
    Word(Role.COMPARE, ">"): "above, over, exceeding, exceeds, exceed, >",
    Word(Role.COMPARE, "<"): "below, under, <",
    Word(Role.COMPARE, ">="): "at least, no less than, no fewer than, greater than or equal to, >=, ≥",
    Word(Role.COMPARE, "<="): "at most, no more than, up to, less than or equal to, <=, ≤",
    Word(Role.COMPARE, "="): "equal to, equals, exactly, =, ==",
    Word(Role.COMPARE, "<>"): "!=, <>, ≠",
    Word(Role.MORE, ">"): "more, greater, higher, larger, bigger",
    Word(Role.MORE, "<"): "less, fewer, lower, smaller",
    Word(Role.THAN): "than",
    Word(Role.WHEN, ">"): "after, later than",
    Word(Role.WHEN, "<"): "before, earlier than, prior to",
    Word(Role.WHEN, ">="): "since",
    Word(Role.OR_MORE, ">="): "or more, or higher, or above, or greater, or later, or after",
    Word(Role.OR_MORE, "<="): "or fewer, or less, or lower, or below, or earlier, or before",
    Word(Role.OR_MORE, "=", ("age",)): "years old",
    Word(Role.BETWEEN): "between",
    Word(Role.LIKE, "contains"): "contain, contains, containing",
    Word(Role.LIKE, "starts_with"): "start with, starts with, starting with, begin with, begins with, beginning with",
    Word(Role.LIKE, "ends_with"): "end with, ends with, ending with, ends in, ending in",
    Word(Role.MISSING): "missing, null",
    Word(Role.NAMED): "named, called, titled",
    Word(Role.TEXT): "the word, the letter, the substring, the string",
    Word(Role.SHARE): "percentage of, percent of, share of, proportion of, fraction of",
    # Data often holds these as a title or a code, which is not what a question means by them.
    Word(
        Role.RESERVED
    ): "today, yesterday, tomorrow, tonight, last, next, this, ago, both, when, why, how, best, worst",
}

# The forms of an adjective for more and for less, and what they measure.
_ADJECTIVES = {
    ("older oldest", "younger youngest"): ("age",),
    ("taller tallest", "shorter shortest"): ("height",),
    ("longer longest", "shorter shortest"): ("length", "duration", "distance"),
    ("heavier heaviest", "lighter lightest"): ("weight",),
    ("faster fastest", "slower slowest"): ("speed",),
    ("more_expensive most_expensive", "cheaper cheapest"): ("price", "cost"),
    ("more_expensive most_expensive", "less_expensive least_expensive"): ("price", "cost"),
    ("newer newest", "earlier earliest"): ("date",),
    ("later latest", "earlier earliest"): ("date",),
    ("more_recent most_recent", "earlier earliest"): ("date",),
}


def _vocabulary() -> dict[str, Word]:
    found = {phrase.strip(): word for word, phrases in _PHRASES.items() for phrase in phrases.split(",")}
    found[","] = Word(Role.AND, ",")
    for (more, less), about in _ADJECTIVES.items():
        for forms, operator, function in ((more, ">", "max"), (less, "<", "min")):
            comparative, superlative = (form.replace("_", " ") for form in forms.split())
            both = (*found[superlative].about, *about) if superlative in found else about
            found[comparative] = Word(Role.MORE, operator, both)
            found[superlative] = Word(Role.EXTREME, function, both)
    return found


VOCABULARY = _vocabulary()

_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
NUMBERS = {word: number for number, word in enumerate(_NUMBERS.split())} | {"fifteen": 15, "twenty": 20, "fifty": 50}
MULTIPLES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_MONTHS = "january february march april may june july august september october november december"
MONTHS = _MONTHS.split()
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

# Other ways to write a word in the name of a column or a table.
SPELLINGS = {
    "ids": ("id",),
    "identifier": ("id",),
    "number": ("no", "nr", "num"),
    "gender": ("sex",),
    "sex": ("gender",),
    "person": ("people",),
    "people": ("person",),
    "aged": ("age",),
    "first": ("f",),
    "last": ("l",),
    "surname": ("lastname", "lname"),
    "department": ("dept",),
    "account": ("acct",),
}
PARTICIPLES = {"birth": "born", "sale": "sold", "payment": "paid"}

# Words in a table's name that say nothing of its rows.
HOUSEKEEPING = frozenset({"data", "list", "table", "tbl", "info", "ref", "dim", "fact", "raw", "df"})

# What the words in a column's name say about it.
COUNTING = frozenset({"number", "num", "no", "count", "n"})
FLAGGING = frozenset({"is", "has", "if", "yn", "flag"})
TIMING = frozenset({"date", "time", "datetime", "timestamp", "year", "at", "on", "of"})
ADDITIVE = frozenset(
    {
        "amount",
        "amt",
        "total",
        "revenue",
        "sale",
        "profit",
        "quantity",
        "qty",
        "spend",
        "volume",
        "turnover",
        "sold",
        "population",
    }
)
SCALES = frozenset({"thousand", "million", "billion"})
MEASURED_IN = SCALES | {"usd", "eur", "gbp", "kg", "g", "lb", "km", "m", "cm", "mm", "ms", "minute", "second"}
MEASURED_IN |= {"percent", "percentage", "pct"}
STARTS = frozenset({"from", "origin", "source", "src", "departure", "start", "sender"})
ENDS = frozenset({"to", "destination", "dest", "target", "arrival", "end", "receiver", "recipient"})
