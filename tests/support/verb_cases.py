"""One suite of verb calls over an invented library, with answers worked out in pandas and not by the product.

    z = zn.connect(library())                    # or a client of ZeusServer(library())
    for case in CASES:
        df = z.call(case.verb, case.arguments)
        case.check(df, df.attrs["zeus"]["complete"])

Every answer fits under a server's cap of 200 rows. REFUSALS are calls that must fail, with words of the message.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd


def library():
    """Authors have a text id, books a whole number in a column called `id`, and loans none."""
    random = np.random.default_rng(7)
    authors = pd.DataFrame(
        [
            ("ZO", "Zoë Ångström", "Sweden", 1961),
            ("JN", "José Núñez", "Chile", 1948),
            ("AM", "Ama Mensah", "Ghana", 1975),
            ("OB", "Pat O'Brien", "Ireland", 1930),
            ("IA", "Inés Araya", "Chile", 1982),
            ("KM", "Kofi Mensah-Boateng", "Ghana", 1990),
            ("NB", "Nobody Read", None, 1999),
        ],
        columns=["code", "name", "country", "born"],
    )
    count = 450
    first, second = (
        ["Tides", "Salt", "Winter", "Glass", "Maps"],
        ["North", "Harbour", "Orchard", "Night", "Rain", "Sea"],
    )
    books = pd.DataFrame(
        {
            "id": np.arange(1001, 1001 + count),
            "title": [f"{random.choice(first)} of the {random.choice(second)}" for _ in range(count)],
            "author_code": random.choice([*authors.code[:6], None], count),
            "genre": random.choice(["poetry", "crime", "travel", "it's; --"], count),
            "pages": random.permutation(count) + 40,
            "price": np.where(random.random(count) < 0.1, np.nan, random.permutation(count) / 4),
            "in_print": random.random(count) < 0.3,
            # In microseconds, which pandas 2 would not choose by itself.
            "published": (np.datetime64("2020-01-01") + random.integers(0, 30, count).astype("m8[D]")).astype("M8[us]"),
        }
    )
    loans = pd.DataFrame(
        {
            "book_id": random.choice(books.id, 900),
            "branch": random.choice(["Docks", "Hill", "Market"], 900, p=[0.55, 0.3, 0.15]),
            "days": random.integers(1, 29, 900),
        }
    )
    return {"authors": authors, "books": books, "loans": loans}


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    verb: str
    arguments: dict
    expected: pd.DataFrame
    """The result's first columns, and then `doc_key` if its rows are records."""
    ordered: bool = True
    complete: bool = True

    def check(self, df, complete):
        own = [name for name in self.expected.columns if name != "doc_key"]
        assert list(df.columns[: len(own)]) == own
        assert set(df.columns[len(own) :]) <= {"node_id", "doc_key", "score"}
        self.check_rows(df)
        assert complete == self.complete

    def check_rows(self, df, columns=None):
        columns = list(self.expected.columns if columns is None else columns)
        got, expected = plain_rows(df[columns]), plain_rows(self.expected[columns])
        assert got == expected if self.ordered else sorted(got, key=repr) == sorted(expected, key=repr)

    def __repr__(self):
        return self.name


def plain_rows(df):
    """Rows as tuples that compare equal whichever dtypes, or JSON, carried them."""

    def plain(value):
        if pd.isna(value):
            return None
        if isinstance(value, pd.Timestamp):
            return value.isoformat()
        return int(value) if isinstance(value, float) and value.is_integer() else value

    return [tuple(map(plain, row)) for row in df.astype(object).to_numpy().tolist()]


_DATA = library()
authors = _DATA["authors"].assign(doc_key=lambda df: "authors:" + df.code)
books = _DATA["books"].assign(doc_key=lambda df: "books:" + df.id.astype(str))
loans = _DATA["loans"].assign(doc_key=lambda df: "loans:#" + df.index.astype(str))

_poetry, _ama = books[books.genre == "poetry"], books[books.author_code == "AM"]
_chilean = books[books.author_code.isin(authors[authors.country == "Chile"].code)]
_chilean_loans = loans[loans.book_id.isin(_chilean.id)]
_in_print, _some = books[books.in_print], books.iloc[[30, 4, 17]]
_with_author = books.merge(
    authors.drop(columns="doc_key").add_prefix("author_code."),
    how="left",
    left_on="author_code",
    right_on="author_code.code",
)


def _count(rows):
    return pd.DataFrame({"count": [len(rows)]})


def _find(name, entity_type, expected, complete=True, **arguments):
    arguments = {key.removesuffix("_"): value for key, value in arguments.items()}
    return Case(name, "find", {"entity_type": entity_type, **arguments}, expected, complete=complete)


def _search(name, entity_type, text, expected, ordered=False):
    arguments = {"strategy": "fts", "entity_type": entity_type, "query_text": text}
    return Case(name, "search", arguments, expected, ordered)


def _set(op, expected):
    arguments = {"op": op, "inputs": [list(_ama.doc_key), list(_poetry.doc_key)], "id_kind": "doc_keys"}
    return Case(f"set {op}", "set", arguments, expected, ordered=False)


def _walk(name, start, path, expected, **more):
    walk = {"from": start, "path": path} | {key.removesuffix("_"): value for key, value in more.items()}
    return Case(name, "traverse", {"shape": "walk_path", "walk_path": walk}, expected, ordered=False)


def _pipeline(name, expected, *steps, ordered=True, complete=True):
    steps = [{"as": f"s{number}", **step} for number, step in enumerate(steps, 1)]
    return Case(name, "pipeline", {"steps": steps}, expected, ordered, complete)


def _books(**where):
    return {"verb": "find", "entity_type": "books", "where": where}


_CHILE = {"entity_type": "authors", "where": {"country": "Chile"}}
_TO_BOOKS, _TO_LOANS = {"inverse": "books.author_code"}, {"inverse": "loans.book_id"}

CASES = [
    _find("find all", "authors", authors),
    _find("find by text", "books", _poetry, where={"genre": "poetry"}),
    _find("find by two fields", "books", _poetry[_poetry.in_print], where={"genre": "poetry", "in_print": True}),
    _find("find by number", "books", books[books.pages == 77], where={"pages": 77}),
    _find("find by float", "books", books[books.price == 12.25], where={"price": 12.25}),
    _find("find by date", "books", books[books.published == "2020-01-09"], where={"published": "2020-01-09"}),
    _find("find in another case", "authors", authors[authors.country == "Chile"], where={"country": "chile"}),
    _find("find by key", "books", _ama, where={"author_code": "AM"}),
    _find("find by parent's doc key", "books", _ama, where={"author_code": "authors:AM"}),
    _find("find with no id column", "loans", loans[loans.days == 3], where={"days": 3}),
    _find("find nothing", "books", books[:0], where={"genre": "poet"}),
    _find("find with punctuation", "books", books[books.genre == "it's; --"], where={"genre": "it's; --"}),
    _find("a value is not SQL", "books", books[:0], where={"genre": "x' OR '1'='1"}),
    _find("find with a limit", "books", _poetry[:5], complete=False, where={"genre": "poetry"}, limit=5),
    _find("find ids", "books", _ama[["doc_key"]], where={"author_code": "AM"}, return_="ids"),
    _find("count all", "loans", _count(loans), return_="count"),
    _find(
        "count past the cap",
        "loans",
        _count(loans[loans.branch == "Docks"]),
        where={"branch": "Docks"},
        return_="count",
    ),
    _find("count none", "loans", _count([]), where={"branch": "Moon"}, return_="count"),
    _find("top of all", "books", books.nlargest(3, "price"), order_by="field:price", asc=False, limit=3),
    _find(
        "bottom of some",
        "books",
        _poetry.nsmallest(4, "pages"),
        where={"genre": "poetry"},
        order_by="field:pages",
        limit=4,
    ),
    _search("search by prefix", "books", "harb", books[books.title.str.contains("Harbour")]),
    _search("search without accents", "authors", "NUNEZ angstrom", authors[:2]),
    _search("search is not by substring", "books", "arbour", books[:0]),
    _search("search ranks more words first", "authors", "mensah kofi", authors.iloc[[5, 2]], ordered=True),
    Case("get", "get", {"ids": list(_some.doc_key)}, _some),
    Case(
        "project",
        "project",
        {"ids": list(_some.doc_key), "fields": ["pages", "title"]},
        _some[["pages", "title", "doc_key"]],
    ),
    Case(
        "project a parent's field",
        "project",
        {"ids": list(books.doc_key[:40]), "fields": ["title", "author_code.name"]},
        _with_author[["title", "author_code.name", "doc_key"]][:40],
    ),
    Case(
        "enrich",
        "enrich",
        {"ids": list(_some.doc_key), "with": ["author_code.country"]},
        _with_author.loc[_some.index, [*_DATA["books"].columns, "author_code.country", "doc_key"]],
    ),
    Case(
        "order",
        "order",
        {"ids": list(_ama.doc_key), "by": "field:pages", "asc": False, "limit": 6},
        _ama.nlargest(6, "pages"),
    ),
    _set("union", books[(books.author_code == "AM") | (books.genre == "poetry")]),
    _set("intersect", _ama[_ama.genre == "poetry"]),
    _set("difference", _ama[_ama.genre != "poetry"]),
    _set("xor", books[(books.author_code == "AM").fillna(False) ^ (books.genre == "poetry")]),
    _walk("walk to children", _CHILE, [_TO_BOOKS], _chilean[["title", "pages", "doc_key"]], return_=["title", "pages"]),
    _walk(
        "walk to grandparents",
        {"entity_type": "loans", "where": {"days": 3, "branch": "Market"}},
        ["book_id", "author_code"],
        authors[
            authors.code.isin(books[books.id.isin(loans.query("days == 3 and branch == 'Market'").book_id)].author_code)
        ],
    ),
    _walk(
        "count by group past the cap",
        _CHILE,
        [_TO_BOOKS, _TO_LOANS],
        _chilean_loans.groupby("branch").size().reset_index(name="n"),
        aggregate={"group_by": "branch", "count": "*", "as": "n"},
    ),
    Case("hop in", "traverse", {"shape": "hop", "from": ["authors:AM"], "direction": "in"}, _ama, ordered=False),
    _pipeline(
        "find, order and project",
        _in_print.nsmallest(3, "pages")[["title", "doc_key"]],
        _books(in_print=True),
        {"verb": "order", "ids": "@s1.node_ids", "by": "field:pages", "limit": 3},
        {"verb": "project", "ids": "@s2.node_ids", "fields": ["title"]},
    ),
    _pipeline(
        "a set of two finds",
        _poetry[~_poetry.in_print],
        _books(genre="poetry"),
        _books(in_print=True),
        {"verb": "set", "op": "difference", "id_kind": "node_ids", "inputs": ["@s1.node_ids", "@s2.node_ids"]},
    ),
    _pipeline(
        "search, then project",
        authors[authors.name.str.contains("Mensah")][["born", "doc_key"]],
        {"verb": "search", "params": {"strategy": "fts", "entity_type": "authors", "query_text": "mens"}},
        {"verb": "project", "params": {"ids": "@s1.doc_keys", "fields": ["born"]}},
        ordered=False,
    ),
    _pipeline("keys from a step", _chilean, {"verb": "find", **_CHILE}, _books(author_code="@s1.doc_keys")),
    _pipeline(
        "a cut is passed on",
        _poetry[:9].nlargest(1, "pages"),
        {**_books(genre="poetry"), "limit": 9},
        {"verb": "order", "ids": "@s1.node_ids", "by": "field:pages", "asc": False, "limit": 1},
        complete=False,
    ),
]

REFUSALS = [
    ("find", {"entity_type": "books", "where": {"pages": {"$gt": 5}}}, "WHERE pages > 5"),
    ("find", {"entity_type": "books", "where": {"genre": ["crime", "travel"]}}, "genre IN ('crime', 'travel')"),
    ("find", {"entity_type": "books", "where": {"price": None}}, "price IS NULL"),
    ("find", {"entity_type": "books", "where": {"pages": ">5"}}, "books.pages"),
    ("find", {"entity_type": "books", "where": {"gnere": "crime"}}, "genre"),
    ("find", {"entity_type": "Book"}, "books"),
    ("find", {}, "entity_type"),
    ("find", {"entity_type": "books", "limit": "ten"}, "limit"),
    ("find", {"entity_type": "books", "offset": 200}, "offset"),
    ("find", {"entity_type": "books", "order_by": "field:weight"}, "weight"),
    ("search", {"strategy": "hybrid", "entity_type": "books", "query_text": "sea"}, "not supported here"),
    ("analyze", {"job": "communities"}, "not supported here"),
    ("project", {"ids": ["books:1001"], "fields": ["colour"]}, "colour"),
    ("order", {"ids": ["books:1001"], "by": "field:pages", "direction": "desc"}, "direction"),
    ("traverse", {"shape": "walk_path", "walk_path": {"from": _CHILE, "path": ["name"]}}, "books.author_code"),
    ("pipeline", {"steps": [{"verb": "find", "entity_type": "books"}]}, "PIPELINE_STEP_MISSING_AS"),
    ("pipeline", {"steps": [{"as": "a", "verb": "get", "ids": "@b.ids"}]}, "@b.ids"),
]
