"""A glossary from text, a mapping or a file."""

import csv
import io
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from zeus_nb.errors import ConfigError, DataError
from zeus_nb.protocol.glossary import Glossary, Term
from zeus_nb.protocol.jsonish import parse_json
from zeus_nb.protocol.text import decode, sniff_delimiter

_FILE_NAME = re.compile(r"(?:[A-Za-z]:[\\/])?[^\n:=]*\.(?:txt|md|json|csv|tsv|ya?ml)", re.IGNORECASE)
_DEFINITION = re.compile(r"(?P<name>[^:=\t<>!]{1,60}?)\s*(?::(?!//|\d\d)|=|\t|\s[-–—]\s|\smeans\s)\s*(?P<meaning>.+)")
_HEADINGS = re.compile(r"(?:term|word|name|phrase)s?", re.IGNORECASE)
_MEANINGS = re.compile(r"(?:meaning|definition|description|column|sql)s?", re.IGNORECASE)
_LONGEST_TERM = 6


def load_glossary(value: object) -> Glossary:
    """None, a Glossary, a mapping of terms to meanings, lines of `term: meaning`, or a file of any of those."""
    if value is None or isinstance(value, Glossary):
        return value or Glossary()
    if isinstance(value, Mapping):
        return _from_pairs(value.items())
    if isinstance(value, os.PathLike) or (isinstance(value, str) and _FILE_NAME.fullmatch(value.strip())):
        return _from_file(Path(os.fspath(value).strip()).expanduser())
    if isinstance(value, str):
        return _from_text(value)
    raise ConfigError(f"A glossary is text, a mapping or a file, not {type(value).__name__}.")


def _from_file(path: Path) -> Glossary:
    what = f"The glossary {path.name}"
    try:
        text = decode(path.read_bytes(), what)
        if path.suffix.lower() == ".json":
            return _from_json(parse_json(text, what))
        return _from_csv(text) if path.suffix.lower() in (".csv", ".tsv") else _from_text(text)
    except OSError as error:
        raise ConfigError(f"{what} cannot be read: {error.strerror}. Check its path.") from None
    except (ConfigError, DataError) as error:
        raise ConfigError(str(error)) from None
    except (ValueError, csv.Error) as error:
        raise ConfigError(f"{what} is not valid {path.suffix[1:].upper()}: {error}.") from None


def _from_json(value: object) -> Glossary:
    if isinstance(value, dict):
        only = next(iter(value.values())) if len(value) == 1 else None
        return _from_json(only) if isinstance(only, dict | list) else _from_pairs(value.items())
    if isinstance(value, list) and all(isinstance(entry, dict) for entry in value):
        return _from_pairs((_field(entry, _HEADINGS), _field(entry, _MEANINGS)) for entry in value)
    raise ConfigError('A JSON glossary is {"term": "meaning"} or a list of {"term": ..., "meaning": ...}.')


def _field(entry: Mapping[str, object], name: re.Pattern[str]) -> object:
    return next((value for key, value in entry.items() if name.fullmatch(key.strip())), None)


def _from_csv(text: str) -> Glossary:
    delimiter = sniff_delimiter(text) or ","
    return _from_rows(list(csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)))


def _from_rows(rows: Iterable[list[str]]) -> Glossary:
    """Rows of a term and its meaning, under a header or not."""
    filled = [cells for row in rows if (cells := [cell.strip() for cell in row if cell.strip()])]
    for place, cells in enumerate(filled):
        if len(cells) > 1 and _HEADINGS.fullmatch(cells[0]) and _MEANINGS.fullmatch(cells[1]):
            filled = filled[place + 1 :]
            break
    terms = _from_pairs((cells[0], ", ".join(cells[1:])) for cells in filled if len(cells) > 1)
    return terms + Glossary(notes=tuple(cells[0] for cells in filled if len(cells) == 1))


def _from_text(text: str) -> Glossary:
    pairs, notes, table = [], [], []
    for written in text.splitlines():
        line = re.sub(r"^\s*(?:[-*•+]|\d+[.)])\s+|\*\*|`", "", written).strip()
        if line.startswith("#") or not line.strip("-|:= "):
            continue
        if line.startswith("|"):
            table.append(line.split("|"))
        elif (found := _DEFINITION.fullmatch(line)) and len(found["name"].split()) <= _LONGEST_TERM:
            pairs.append((found["name"].strip("\"'“”"), found["meaning"]))
        else:
            notes.append(line)
    return _from_pairs(pairs) + _from_rows(table) + Glossary(notes=tuple(notes))


def _from_pairs(pairs: Iterable[tuple[object, object]]) -> Glossary:
    terms = []
    for name, meaning in pairs:
        if not (isinstance(name, str) and name.strip() and isinstance(meaning, str | int | float)):
            raise ConfigError(f"The glossary's entry {name!r} needs a term and its meaning, both as text.")
        terms.append(Term(" ".join(name.split()), str(meaning).strip()))
    return Glossary() + Glossary(tuple(terms))
