"""Reads the user's scripts without running them."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

_MAX_BYTES = 2 << 20
_MAX_FILES = 50


@dataclass(frozen=True)
class Option:
    """One option of a script's argparse or click parser. `goes_first` when it would be misread at the end."""

    flags: tuple[str, ...]
    action: str = "store"
    type: str = ""
    default: object = None
    choices: tuple[object, ...] = ()
    help: str = ""
    goes_first: bool = False


def _read(path: Path) -> str:
    try:
        if path.is_file() and path.stat().st_size <= _MAX_BYTES:
            return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        pass
    return ""


def find_script(command: Sequence[str]) -> tuple[int, Path] | None:
    """The Python file that a command runs, and the position of the argument that names it."""
    for index, argument in enumerate(command):
        if argument.endswith(".py") and _read(Path(argument)):
            return index, Path(argument)
        if index and command[index - 1] in ("-m", "--module") and (file := _module_file(Path(), argument, "__main__")):
            return index, file
    return None


def wrapper_files(command: Sequence[str]) -> list[Path]:
    """The shell scripts and makefiles that a command names."""
    names = [argument for argument in command if argument.endswith((".sh", ".bash", ".bat", ".cmd", ".ps1", ".mk"))]
    if Path(command[0]).name == "make":
        names.append("Makefile")
    return [Path(name) for name in names]


def _module_file(folder: Path, module: str, package_file: str) -> Path | None:
    stem = folder.joinpath(*module.split("."))
    return next((file for file in (Path(f"{stem}.py"), stem / f"{package_file}.py") if _read(file)), None)


def find_mention(files: Iterable[Path], pattern: str) -> str | None:
    """The first line of code that matches, as `file:line`."""
    for file in files:
        for number, line in enumerate(_read(file).splitlines(), 1):
            if re.search(pattern, line.partition("#")[0]):
                return f"{shown_path(file, Path.cwd())}:{number}"
    return None


def shown_path(file: Path | str, folder: Path | str) -> Path:
    """Returns the path as the user knows it: relative to their working folder, if it lies inside."""
    path = Path(file)
    return path.relative_to(folder) if path.is_relative_to(folder) else path


def read_options(script: Path) -> tuple[Option, ...]:
    """Looks in the script, and in the modules beside it that it imports."""
    tree = _parse(script)
    options = tuple(_options_in(tree))
    imported = [_parse(file) for file in _local_imports(tree, script.parent)][:_MAX_FILES]
    called = {_name(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for module in imported:
        # A parser in another module counts only where the script calls the function that builds it.
        for node in module.body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name in called:
                options += tuple(_options_in(node))
    return options


def _parse(file: Path) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(_read(file))
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # The last two for deep nesting.
        return ast.Module([], [])


def _local_imports(tree: ast.Module, folder: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules = [node.module or "", *(f"{node.module or ''}.{alias.name}" for alias in node.names)]
        else:
            continue
        for module in filter(None, modules):
            if file := _module_file(folder, module, "__init__") or _module_file(Path(), module, "__init__"):
                yield file


def _name(node: ast.AST | None) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _literal(node: ast.expr | None) -> object:
    try:
        return None if node is None else ast.literal_eval(node)
    except (ValueError, TypeError):
        return None


def _options_in(tree: ast.AST) -> Iterator[Option]:
    nodes = list(ast.walk(tree))
    subparsers = {
        _name(node.targets[0])
        for node in nodes
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call) and _name(node.value.func) == "add_parser"
    }
    swallows_the_rest = any(_name(node) == "REMAINDER" for node in nodes)
    for node in nodes:
        if isinstance(node, ast.Call) and _name(node.func) in ("add_argument", "option"):
            receiver = _name(node.func.value) if isinstance(node.func, ast.Attribute) else ""
            goes_first = receiver not in subparsers if subparsers else swallows_the_rest
            if option := _option(node, goes_first):
                yield option


def _option(call: ast.Call, goes_first: bool) -> Option | None:
    names = [name for name in map(_literal, call.args) if isinstance(name, str) and name.startswith("-")]
    flags = tuple(flag.strip() for name in names for flag in name.split("/"))
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    action = str(_literal(keywords.get("action")) or _name(keywords.get("action")) or "store")
    if action == "BooleanOptionalAction":
        action, flags = "pair", (*flags, *(f"--no-{flag[2:]}" for flag in flags if flag.startswith("--")))
    elif len(flags) > len(names):
        action = "pair"
    elif _literal(keywords.get("is_flag")):
        action = "store_true"
    choices = _literal(keywords.get("choices"))
    return (
        Option(
            flags,
            action,
            _name(keywords.get("type")) or ("converter" if "type" in keywords else ""),
            _literal(keywords.get("default")),
            tuple(choices) if isinstance(choices, list | tuple | set) else (),
            str(_literal(keywords.get("help")) or ""),
            goes_first,
        )
        if flags
        else None
    )
