import pandas as pd
import pytest

import zeus_nb as zn

GLOSSARY = {
    "takings": "loans.fee * loans.days",
    "overdue": "loans.days > 14",
    "home town": "members.city",
    "regular": "a member who comes in most weeks",
}


def library():
    """Two members share a name, one has no city and no loan, and one loan is of a book that is not listed."""
    members = pd.DataFrame(
        [
            (1, "Ann", "Oslo", 34, True),
            (2, "Bob", "Lima", 51, False),
            (3, "Ann", "Lima", 22, True),
            (4, "Dee O'Hara", None, 67, True),
            (5, "Eli", "Oslo", 45, False),
        ],
        columns=["member_id", "name", "city", "age", "is_active"],
    )
    books = pd.DataFrame(
        [
            (10, "Tides", "Poetry", 120, 9.5, "Lima"),
            (11, "Ash", "Crime", 410, 14.0, "Bergen"),
            (12, "Yesterday", "Crime", 305, 11.0, "Bergen"),
            (13, "Salt", "Travel", 250, 20.0, "Pune"),
        ],
        columns=["book_id", "title", "genre", "pages", "price", "setting"],
    )
    loans = pd.DataFrame(
        [
            (1, 1, 10, "2023-03-31 18:00", 7, 1.0, 5, "N", "S"),
            (2, 1, 11, "2023-04-01 09:00", 21, 2.0, 10, "N", "IN"),
            (3, 1, 11, "2024-03-05 10:00", 3, 2.0, 20, "S", "N"),
            (4, 2, 12, "2024-03-20 11:00", 30, 4.0, 40, "IN", "N"),
            (5, 3, 99, "2024-12-31 23:00", 10, None, 80, "N", "S"),
            (6, 3, 11, "2023-07-04 12:00", 15, 3.0, 160, "S", "S"),
        ],
        columns=["loan_id", "member_id", "book_id", "lent_at", "days", "fee", "amt", "from_branch", "to_branch"],
    ).astype({"lent_at": "datetime64[us]"})
    branches = pd.DataFrame({"code": ["N", "S", "IN"], "name": ["North", "South", "Inner"], "floor_qty": [1, 2, 5]})
    return {"members": members, "books": books, "loans": loans, "branches": branches}


@pytest.fixture
def tables():
    return library()


@pytest.fixture
def z(tables):
    keys = {"loans.from_branch": "branches.code", "loans.to_branch": "branches.code", "loans.book_id": "books.book_id"}
    with zn.connect(tables, keys=keys, glossary=GLOSSARY, replay=False) as client:
        yield client
