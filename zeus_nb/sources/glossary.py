"""A glossary from text, a mapping or a file."""

import csv
import io
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from zeus_nb.core.glossary import Glossary, Term
from zeus_nb.core.json_values import parse_json
from zeus_nb.core.text import as_typed, decode
from zeus_nb.errors import ConfigError, DataError

_FILE_NAME = re.compile(r"(?:[A-Za-z]:[\\/])?[^\n:=]*\.(?:txt|md|json|csv|tsv|ya?ml|xlsx|xls|ods)", re.IGNORECASE)
_DEFINITION = re.compile(r"(?P<name>[^:=\t<>!]{1,60}?)\s*(?::(?!//|\d\d)|=|\t|\s[-–—]\s|\smeans\s)\s*(?P<meaning>.+)")
_HEADINGS = re.compile(r"(?:term|word|name|phrase)s?", re.IGNORECASE)
_MEANINGS = re.compile(r"(?:meaning|definition|description|column|sql)s?", re.IGNORECASE)
_GROUPS = re.compile(r"glossary|terms|notes?|rules", re.IGNORECASE)
_TITLE = re.compile(r"(?:glossary|terms):?", re.IGNORECASE)
_NOT_TEXT = re.compile(r"\s*(?:#(?! ?of\b)|```)")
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
        if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
            return _from_workbook(path)
        text = decode(path.read_bytes(), what)
        if path.suffix.lower() == ".json":
            return _from_document(parse_json(text, what))
        if path.suffix.lower() in (".yaml", ".yml"):
            return _from_yaml(text)
        return _from_csv(text) if path.suffix.lower() in (".csv", ".tsv") else _from_text(text)
    except OSError as error:
        raise ConfigError(f"{what} cannot be read: {error.strerror}. Check its path.") from None
    except (ConfigError, DataError) as error:
        raise ConfigError(str(error)) from None
    except (ValueError, csv.Error) as error:
        raise ConfigError(f"{what} is not valid {path.suffix[1:].upper()}: {error}.") from None


def _from_yaml(text: str) -> Glossary:
    import yaml

    try:
        # This loader leaves every value as the text that was typed, so a term may be `no` or `2024`.
        return _from_document(yaml.load(re.sub("(?m)^```.*", "", as_typed(text)), yaml.BaseLoader) or {})
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"{error.problem} on line {line}. Put quotation marks around that meaning") from None
    except (yaml.YAMLError, RecursionError):
        raise ValueError("it has a control character, or refers to itself") from None


def _from_document(value: object) -> Glossary:
    """JSON or YAML: terms and their meanings, or entries with a `term` and a `meaning`, in any groups."""
    if isinstance(value, list):
        return sum(map(_from_document, value), Glossary())
    if isinstance(value, str):
        return _from_text(value)
    if not isinstance(value, dict):
        raise ConfigError('A glossary is {"term": "meaning"} or a list of {"term": ..., "meaning": ...}.')
    if isinstance(term := _field(value, _HEADINGS), str) and _field(value, _MEANINGS) is not None:
        return _from_pairs([(term, _field(value, _MEANINGS))])
    return sum((_from_entry(name, meaning) for name, meaning in value.items()), Glossary())


def _from_entry(name: str, meaning: object) -> Glossary:
    if isinstance(meaning, dict) and _field(meaning, _HEADINGS) is None and isinstance(_field(meaning, _MEANINGS), str):
        return _from_pairs([(name, _field(meaning, _MEANINGS))])
    if isinstance(meaning, list) and not _GROUPS.fullmatch(name) and all(isinstance(each, str) for each in meaning):
        return _from_pairs([(name, ", ".join(meaning))])
    return _from_document(meaning) if isinstance(meaning, dict | list) else _from_pairs([(name, meaning)])


def _field(entry: Mapping[str, object], name: re.Pattern[str]) -> object:
    return next((value for key, value in entry.items() if name.fullmatch(key.strip())), None)


def _from_csv(text: str) -> Glossary:
    from zeus_nb.sources.files.readers.delimited import sniff

    text, delimiter = sniff(text)
    lines = io.StringIO(text, newline=None)
    return _from_rows(csv.reader(lines, delimiter=delimiter or ",", skipinitialspace=True, strict=True))


def _from_workbook(path: Path) -> Glossary:
    from zeus_nb.sources.files.readers.workbook import read_sheets

    return _from_rows(list(map(str, row)) for row in next(iter(read_sheets(path).values()), []))


def _from_rows(written: Iterable[list[str]]) -> Glossary:
    """Rows of a term and its meaning. A header says which columns those are; without one, the term comes first."""
    rows = [[cell.strip() for cell in row] for row in written]
    for place, header in enumerate(rows):
        term, meaning = _place(header, _HEADINGS), _place(header, _MEANINGS)
        if term is not None and meaning is not None:
            rows = [row[term : term + 1] + row[meaning : meaning + 1] + row[len(header) :] for row in rows[place + 1 :]]
            break
    filled = [cells for row in rows if (cells := list(filter(None, row))) and not _NOT_TEXT.match(cells[0])]
    terms = _from_pairs((cells[0], ", ".join(cells[1:])) for cells in filled if len(cells) > 1)
    return terms + Glossary(notes=tuple(cells[0] for cells in filled if len(cells) == 1))


def _place(header: list[str], name: re.Pattern[str]) -> int | None:
    return next((place for place, cell in enumerate(header) if name.fullmatch(cell)), None)


def _from_text(text: str) -> Glossary:
    pairs, notes, table = [], [], []
    for written in as_typed(text).splitlines():
        line = re.sub(r"^\s*(?:[-*•+]|\d+[.)])\s+|\*\*|`", "", written).strip()
        if _NOT_TEXT.match(written) or not line.strip("-|:= ") or _TITLE.fullmatch(line):
            continue
        if line.startswith("|"):
            table.append(line.split("|"))
        elif (found := _DEFINITION.fullmatch(line)) and len(found["name"].split()) <= _LONGEST_TERM:
            # Quotation marks around one word may be SQL's own, around a name.
            meaning = re.sub(r'^["“]([^"“”]* [^"“”]*|\w+\.\w+)["”]$', r"\1", found["meaning"])
            pairs.append((found["name"].strip("\"'“”‘’"), meaning))
        else:
            notes.append(line)
    return _from_pairs(pairs) + _from_rows(table) + Glossary(notes=tuple(notes))


def _from_pairs(pairs: Iterable[tuple[object, object]]) -> Glossary:
    terms = []
    for name, meaning in pairs:
        if not (isinstance(name, str) and name.strip() and isinstance(meaning, str | int | float)):
            raise ConfigError(f"The glossary's entry {name!r} needs a term and its meaning, both as text.")
        terms.append(Term(" ".join(as_typed(name).split()), as_typed(str(meaning)).strip()))
    return Glossary() + Glossary(tuple(terms))
