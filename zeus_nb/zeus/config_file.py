"""Reads Koten's config file, in either of its shapes, with the environment laid over it."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.text import read_text
from zeus_nb.errors import ConfigError, DataError, LimitError

MAX_CONFIG_BYTES = 200_000
_TOO_LARGE = f"over {MAX_CONFIG_BYTES // 1000} kB, too large for a config file."

_TRUTH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


def config_folder() -> Path:
    return Path(environment("ZEUS_CLIENT_CONFIG_DIR") or "~/.config/zeus_client").expanduser()


def environment(*names: str | None) -> str | None:
    """The first of these variables that is not blank."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names if name)), None)


@dataclass(frozen=True, repr=False)
class ConfigSection:
    """Part of a config file. Each getter takes the first of its places that holds a value.

    A place is a dotted path, or `$NAME` for an environment variable. Errors name the place and never the value,
    which may be a secret.
    """

    values: JsonObject
    origin: str = "the config"
    path: str = ""

    def text(self, *places: str) -> str | None:
        value = self.verbatim(*places)
        return value and value.strip()

    def verbatim(self, *places: str) -> str | None:
        """Text with its outer spaces, which a password may have."""
        place, value = self._first(places)
        if isinstance(value, bool | dict | list):
            raise self._wrong(place, "text in quotes")
        return None if value is None else str(value)

    def flag(self, *places: str) -> bool | None:
        place, value = self._first(places)
        if value is not None and str(value).strip().lower() not in _TRUTH:
            raise self._wrong(place, "true or false")
        return _TRUTH.get(str(value).strip().lower())

    def number(self, *places: str, least: float = 0.001) -> float | None:
        place, value = self._first(places)
        if value is None:
            return None
        try:
            if least <= (number := float(str(value))) < math.inf:
                return number
        except ValueError:
            pass
        raise self._wrong(place, f"a number from {least:g}")

    def texts(self, *places: str) -> list[str]:
        """A list of texts, of which a lone text is the shortest."""
        place, value = self._first(places)
        items = [] if value is None else value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in items):
            raise self._wrong(place, "a list of texts")
        return [text for item in items if (text := str(item).strip())]

    def section(self, *places: str) -> "ConfigSection":
        return self._inner(*self._first(places))

    def child(self, key: str) -> "ConfigSection":
        """The section under a key that may hold dots, such as a bucket's name."""
        return self._inner(key, self.values.get(key))

    def names(self) -> list[str]:
        """The keys that hold sections."""
        return [key for key, value in self.values.items() if isinstance(value, dict) and key != "_comment"]

    def raw(self, *places: str) -> object:
        return self._first(places)[1]

    def _inner(self, place: str, value: object) -> "ConfigSection":
        if value is not None and not isinstance(value, dict):
            raise self._wrong(place, "an object in braces")
        return ConfigSection(value or {}, self.origin, f"{self.path}{place}.")

    def _first(self, places: tuple[str, ...]) -> tuple[str, object]:
        for place in places:
            head, _, rest = place.partition(".")
            if place.startswith("$"):
                value: object = os.environ.get(place[1:])
            else:
                value = self.child(head).raw(rest) if rest else self.values.get(head)
            if value is not None and (not isinstance(value, str) or value.strip()):
                return place, value
        return "", None

    def _wrong(self, place: str, expected: str) -> ConfigError:
        where = f"The variable {place[1:]}" if place.startswith("$") else f"{self.path}{place} in {self.origin}"
        return ConfigError(f"{where} must be {expected}.")


def read_config(config: str | os.PathLike[str] | Mapping[str, object] | None) -> tuple[ConfigSection, Path]:
    """The settings, and the folder that their relative paths start from. Only the default file may be missing."""
    if isinstance(config, Mapping):
        return ConfigSection(dict(config)), Path.cwd()
    path = config_folder() if config is None else Path(config).expanduser()
    path = (path / "config.json" if config is None or path.is_dir() else path).absolute()
    if config is None and not path.exists():
        return ConfigSection({}), path.parent
    return ConfigSection(_parse(path), str(path)), path.parent


def _parse(path: Path) -> JsonObject:
    import json5  # People leave comments and trailing commas in a file that they type.

    try:
        text = read_text(path, str(path), MAX_CONFIG_BYTES, _TOO_LARGE)
        # JSON5 would drop the backslash from a Windows path or a password, where JSON refuses it.
        if lone := next((found for found in re.finditer(r"\\(.)", text) if found[1] not in '"\\/bfnrtu'), None):
            line = text.count("\n", 0, lone.start()) + 1
            raise DataError(f"Line {line} of {path} has a single backslash. Write it twice, or use / in a path.")
        values = json5.loads(text, allow_duplicate_keys=False) if text.strip() else {}
    except OSError as error:
        raise ConfigError(f"Cannot read the config file {path}: {error.strerror}. Check the path.") from None
    except DataError as error:
        raise ConfigError(str(error)) from None
    except RecursionError:
        raise LimitError(f"{path} is nested too deeply for a config file.") from None
    except ValueError as error:
        problem = str(error).replace("<string>:", "line ")
        raise ConfigError(f"{path} is not valid JSON: {problem}. Check the quotes and commas there.") from None
    if not isinstance(values, dict):
        raise ConfigError(f'{path} must hold one JSON object, such as {{"zeus": {{"url": "https://host:8080"}}}}.')
    return values
