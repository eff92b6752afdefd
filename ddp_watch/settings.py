"""Settings, from flags, then `DDP_WATCH_*` variables, then `ddp-watch.toml`."""

import glob
import math
import os
import re
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import platformdirs

from ddp_watch.remediate.graph_switches import GraphSwitch
from ddp_watch.remediate.options import Options
from ddp_watch.signatures.causes import CAUSES

_FILE_NAME = "ddp-watch.toml"
_WORDS = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}


class SettingsError(click.UsageError, ValueError):
    """A setting has no usable value. The message says which, and where it was set."""


@dataclass(frozen=True)
class Settings(Options):
    report: Path | None = None
    quiet: bool = False


def _switch(value: Any, _base: Path) -> bool:
    if str(value).lower() not in _WORDS:
        raise ValueError("true or false")
    return _WORDS[str(value).lower()]


def _count(value: Any, _base: Path) -> int:
    if not str(value).isdecimal() or int(value) < 1:
        raise ValueError("a whole number of at least 1")
    return int(value)


def _amount(value: Any, _base: Path) -> float:
    try:
        amount = float(str(value))
    except ValueError:
        amount = math.nan
    if not amount >= 0:
        raise ValueError("a number of 0 or more")
    return amount


def _path(value: Any, base: Path) -> Path:
    if not isinstance(value, str | os.PathLike) or not str(value):
        raise ValueError("a path")
    return base / Path(value).expanduser()


def _paths(value: Any, base: Path) -> tuple[Path, ...]:
    items = str(value).split(os.pathsep) if isinstance(value, str | os.PathLike) else value
    if not isinstance(items, list | tuple):
        raise ValueError("a list of paths")
    return tuple(_path(item, base) for item in items)


def _words(value: Any, separator: str) -> tuple[str, ...]:
    items = value.split(separator) if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or not all(isinstance(item, str | os.PathLike) for item in items):
        raise ValueError("a list of strings")
    return tuple(map(os.fspath, items))


def _causes(value: Any, _base: Path) -> tuple[str, ...]:
    causes = tuple(cause.strip() for item in _words(value, ",") for cause in item.split(","))
    if not set(causes) <= CAUSES.keys():
        raise ValueError("a cause, such as unused-parameters")
    return causes


def _arguments(value: Any, _base: Path) -> tuple[str, ...]:
    if not isinstance(value, str):
        return _words(value, " ")
    try:
        return tuple(shlex.split(value, posix=os.name == "posix"))
    except ValueError:
        raise ValueError("arguments with balanced quotes") from None


def _patterns(value: Any, base: Path) -> tuple[str, ...]:
    return tuple(os.path.join(glob.escape(str(base)), os.path.expanduser(item)) for item in _words(value, os.pathsep))


def _graph_switches(value: Any, _base: Path) -> tuple[GraphSwitch, ...]:
    kinds = {"module": str, "callable": str, "keywords": dict}
    tables = value if isinstance(value, list) else [None]
    if not all(isinstance(table, dict) and {k: type(v) for k, v in table.items()} == kinds for table in tables):
        raise ValueError("tables that each have a module, a callable and keywords")
    return tuple(GraphSwitch(**table) for table in value)


def _endpoint(value: Any, _base: Path) -> str:
    match = re.fullmatch(r"(?:\w[\w.-]*|\[[\da-fA-F:]+\])(?::(\d{1,5}))?", str(value))
    if not match or not 0 < int(match[1] or 1) < 65536:
        raise ValueError("HOST or HOST:PORT")
    return match[0]


def _timeout(value: Any, base: Path) -> float:
    if not (seconds := _amount(value, base)):
        raise ValueError("more than 0")
    return seconds


_PARSERS: dict[str, Callable[[Any, Path], Any]] = {
    "home": _path,
    "max_attempts": _count,
    "no_fix": _switch,
    "resumable": _switch,
    "max_lost": _amount,
    "rules": _paths,
    "report": _path,
    "quiet": _switch,
    "allow": _causes,
    "resume_args": _arguments,
    "hang_timeout": _timeout,
    "log": _patterns,
    "require_gpu": _switch,
    "graph_switches": _graph_switches,
    "meet_at": _endpoint,
    "meet_timeout": _amount,
    "keep_days": _amount,
    "keep_megabytes": _amount,
}


def current_folder() -> Path:
    try:
        return Path.cwd()
    except OSError:  # It was deleted, which need not bother the job.
        return Path()


def load_settings(**flags: Any) -> Settings:
    """A flag whose value is None was not given."""
    here = current_folder()
    values: dict[str, Any] = {"home": platformdirs.user_data_path("ddp-watch", appauthor=False)}
    for file in (platformdirs.user_config_path("ddp-watch", appauthor=False) / _FILE_NAME, here / _FILE_NAME):
        for key, value in _read(file).items():
            values[key.replace("-", "_")] = _parse(key.replace("-", "_"), value, f"{file}: {key}", file.parent)
    for name in _PARSERS:
        if value := os.environ.get(variable := f"DDP_WATCH_{name.upper()}"):
            values[name] = _parse(name, value, variable, here)
    for name, value in flags.items():
        if value not in (None, ()):
            values[name] = _parse(name, value, f"--{name.replace('_', '-')}", here)
    if values.get("resume_args"):
        values["resumable"] = True
    return Settings(**values)


def _parse(name: str, value: Any, origin: str, base: Path) -> Any:
    if name not in _PARSERS:
        known = ", ".join(sorted(known.replace("_", "-") for known in _PARSERS))
        raise SettingsError(f"{origin} is not a setting; the settings are {known}")
    try:
        return _PARSERS[name](value, base)
    except ValueError as expected:
        given = ", ".join(map(repr, value)) if isinstance(value, tuple) else repr(value)  # A flag that may repeat.
        raise SettingsError(f"{origin} must be {expected}, not {given}") from None


def _read(file: Path) -> dict[str, Any]:
    if not os.path.isfile(file):
        return {}
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return dict(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError) as error:
        raise SettingsError(f"{file} cannot be read: {error}") from None


def check_writable(path: Path, what: str) -> None:
    """Before the work starts, rather than after a week of it. An earlier file stays until the new one is due."""
    existed = os.path.lexists(path)
    try:
        if not path.is_fifo():
            path.open("a").close()
        if not existed:
            path.unlink()
    except OSError as error:
        raise SettingsError(f"cannot write {what} to {path}: {error.strerror}") from None
