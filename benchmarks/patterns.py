"""Measures how the cost of each regular expression grows on text that is built to make it backtrack.

python benchmarks/patterns.py [rules] [modules]

Each text is timed at two sizes, one four times the other, so linear work grows 4 times and quadratic work 16.
Needs Python 3.11 and a POSIX system.
"""

import ast
import contextlib
import importlib
import math
import re
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from re import _parser
from typing import Any, NamedTuple

import regex

from ddp_watch import analyzer, bot
from ddp_watch.analyzer.diagnosing import matching
from ddp_watch.analyzer.diagnosis import Diagnosis, Evidence
from ddp_watch.analyzer.parsing.parsed_excerpt import windows
from ddp_watch.analyzer.patterns import LatePattern
from ddp_watch.analyzer.reading.decoding import BinaryLogError
from ddp_watch.analyzer.redact import hide_home_names, redact, redact_arguments
from ddp_watch.analyzer.stream import diagnose_bytes
from ddp_watch.bot.api import Api, Clock, Credentials
from ddp_watch.bot.attachments import Attachments
from ddp_watch.bot.comment import Project, Reporter, answer_text
from ddp_watch.bot.markers import marker_of
from ddp_watch.bot.models import Issue
from ddp_watch.bot.reading import Reader
from ddp_watch.signatures import causes
from ddp_watch.signatures.loader import load_rules
from ddp_watch.signatures.records import Rule

MAX_GROWTH = 9
NOISE_SECONDS = 0.02  # Growth below this is not judged.
GIVE_UP_SECONDS = 30
RULE_SIZE = 48_000  # The widest context that a rule sees, between C++ stack dumps.
SCREENING_SIZE = 1500
LARGEST_SIZE = 1 << 20
SHOWN = 6
ALPHABET = "a1A /.-:_\\\"'()[]=,x\n"


class Hostile(NamedTuple):
    """A text that makes a pattern backtrack. `lead` takes it to a repeat, `unit` keeps it there, and the end fails."""

    lead: str
    unit: str

    def text(self, size: int) -> str:
        return f"{self.lead}{self.unit * (size // len(self.unit))}!"


class Result(NamedTuple):
    seconds: float
    growth: float
    name: str
    hostile: Hostile

    def fails(self, limit: float) -> bool:
        return self.seconds >= limit or (self.seconds > NOISE_SECONDS and self.growth > MAX_GROWTH)


def _admits(kind: str, value: Any, char: str) -> bool:
    if kind == "IN":
        negated = str(value[0][0]) == "NEGATE"
        return negated != any(_admits(str(inner), item, char) for inner, item in value[negated:])
    if kind == "CATEGORY":
        known = {"DIGIT": char.isdigit(), "SPACE": char.isspace(), "WORD": char.isalnum() or char == "_"}
        return known[str(value).rpartition("_")[2]] != ("NOT" in str(value))
    if kind == "RANGE":
        return value[0] <= ord(char) <= value[1]
    return char != "\n" if kind == "ANY" else (ord(char) == value) == (kind == "LITERAL")


def _characters(kind: str, value: Any) -> list[str]:
    own = [chr(item) for inner, item in value if str(inner) == "LITERAL"] if kind == "IN" else []
    return [char for char in (*ALPHABET, *own) if _admits(kind, value, char)] or ["b"]


def _walk(nodes: Any, lead: str, found: set[Hostile]) -> str:
    """Returns `lead` with a short match of the nodes after it. Adds to `found` the texts that strain each repeat."""
    since_repeat = len(lead)
    for operation, value in nodes:
        kind = str(operation)
        if kind == "LITERAL":
            lead += chr(value)
        elif kind in ("IN", "ANY", "NOT_LITERAL"):
            lead += _characters(kind, value)[0]
        elif kind in ("SUBPATTERN", "ATOMIC_GROUP"):
            lead = _walk(value[-1] if kind == "SUBPATTERN" else value, lead, found)
        elif kind == "BRANCH":
            ways = [_walk(branch, lead, found) for branch in value[1]]
            found.update(Hostile("", way + gap) for way in ways for gap in ("", " "))
            lead = ways[0]
        elif kind.startswith("ASSERT"):
            _walk(value[1], lead, found)
        elif kind.endswith("REPEAT"):
            least, most, body = value
            once = _walk(body, lead, found)[len(lead) :]
            if most > 1:
                is_class = len(body) == 1 and str(body[0][0]) in ("IN", "ANY", "NOT_LITERAL")
                units = _characters(str(body[0][0]), body[0][1])[:6] if is_class else [once]
                for unit in units:
                    found.update((Hostile(lead, unit), Hostile(lead, f"a{unit}"), Hostile("", lead + unit)))
                found.add(Hostile(lead, lead[since_repeat:] + once))
                found.update((Hostile("", lead), Hostile("", lead + once * 40)))
            since_repeat = len(lead) + len(once) * least
            lead += once * least
    return lead


def hostile_texts(pattern: str) -> list[Hostile]:
    found: set[Hostile] = set()
    # Unlike `regex`, `re` refuses a name that is used twice.
    unnamed = re.sub(r"\(\?P=\w+\)", "1", re.sub(r"\(\?P<\w+>", "(", pattern))
    whole = _walk(_parser.parse(unnamed.removeprefix("(?r)")), "", found)  # `re` cannot search backwards.
    found.update(Hostile("", unit) for unit in ("1", "Aa", whole[:-1], f"{whole} ", f"{whole}\n"))
    return sorted(hostile for hostile in found if hostile.unit)


def _give_up(*_: object) -> None:
    raise TimeoutError


def seconds(run: Callable[[str], object], text: str) -> float:
    signal.setitimer(signal.ITIMER_VIRTUAL, GIVE_UP_SECONDS)
    start = time.thread_time()
    try:
        run(text)
        return time.thread_time() - start
    except TimeoutError:
        return math.inf
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def measure(name: str, run: Callable[[str], object], hostile: Hostile, size: int) -> Result:
    small = large = math.inf
    for _ in range(3):  # Only a bad figure is taken again, in case it was noise.
        small = min(small, seconds(run, hostile.text(size // 4)))
        large = min(large, seconds(run, hostile.text(size)))
        result = Result(large, large / small if small < math.inf else math.inf, name, hostile)
        if large > 1 or not result.fails(math.inf):
            break
    return result


def slowest(run: Callable[[str], object], texts: Iterable[Hostile], count: int) -> list[Hostile]:
    return sorted(texts, key=lambda hostile: -seconds(run, hostile.text(SCREENING_SIZE)))[:count]


def _confirm(rule: Rule, pattern: str, text: str) -> None:
    places = (match.start() for anchor in rule.anchors for match in re.finditer(re.escape(anchor), text))
    for start, end in windows(places, matching.BEFORE_ANCHOR, matching.AFTER_ANCHOR):
        list(matching.compiled(pattern).finditer(text, start, end, timeout=matching.PATTERN_SECONDS))


def rule_results() -> Iterator[Result]:
    contexts: dict[str, str] = {}
    for rule in load_rules(()).rules:
        for field in ("near", "not_near", "raised_in", "raised_by"):
            value = getattr(rule, field) or ()
            contexts |= dict.fromkeys([value] if isinstance(value, str) else value, f"{rule.id} {field}")
        if rule.anchors:
            pattern = rule.pattern or "|".join(map(regex.escape, rule.anchors))
            # Windows that touch are merged, so only a text that repeats an anchor is seen at its whole length.
            anchor = min(rule.anchors, key=lambda anchor: anchor.count(" "))
            texts = {
                Hostile(lead, unit * (size // len(unit) or 1) + ("" if anchor in unit else anchor))
                for lead, unit in hostile_texts(pattern)
                for size in (1, 900)
            }
            yield _worst(f"{rule.id} pattern", partial(_confirm, rule, pattern), sorted(texts))
    for pattern, name in contexts.items():
        yield _worst(name, partial(matching._search, pattern), hostile_texts(pattern))


def _worst(name: str, run: Callable[[str], object], texts: list[Hostile]) -> Result:
    run(texts[0].text(100))  # Compiles the pattern.
    results = [measure(name, run, hostile, RULE_SIZE) for hostile in slowest(run, texts, 10)]
    return max(results, key=lambda result: (result.fails(matching.PATTERN_SECONDS), result.seconds))


def _patterns_in(value: object) -> Iterator[str]:
    if isinstance(value, re.Pattern | LatePattern):
        source = value.pattern if isinstance(value.pattern, str) else value.pattern.decode()
        yield f"(?i){source}" if value.flags & re.IGNORECASE and not source.startswith("(?i)") else source
    elif isinstance(value, dict | tuple | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _patterns_in(item)
    elif isinstance(value, str) and re.search(r"\\[\wd.(]|[])][*+{]|\w\|\w", value):
        with contextlib.suppress(re.error):  # Then it is plain text.
            yield re.compile(value).pattern


def module_patterns() -> dict[str, str]:
    """Returns each pattern with its place: those among a module's constants, and those written into a call of `re`."""
    found = {}
    for package in (bot, analyzer):
        folder = Path(package.__path__[0])
        for file in sorted(folder.rglob("[a-z]*.py")):
            source = file.read_text(encoding="utf-8")
            if "import re\n" not in source and "import compile_late" not in source:
                continue
            for node in ast.walk(ast.parse(source)):
                is_call = isinstance(node, ast.Call) and ast.unparse(node.func).startswith("re.")
                if is_call and isinstance(text := getattr(node.args[0], "value", None), str):
                    found[text] = f"{file.name}:{node.lineno}"
            module = ".".join([package.__name__, *file.relative_to(folder).with_suffix("").parts])
            for name, value in vars(importlib.import_module(module)).items():
                if name.isupper():
                    found |= dict.fromkeys(_patterns_in(value), f"{file.stem}.{name}")
    return found


def _log(form: str, text: str) -> None:
    # Anchors in new wordings make the analyzer keep as much of an endless line as it ever does.
    words = [f"{word}{letter}" for word in ("Error", "Exception", "exitcode", "Killed") for letter in "abcdefghijkl"]
    parts = [text[start : start + 16_100] for start in range(0, len(text), 16_100)]
    kept = "".join(words[number % len(words)] + part if number else part for number, part in enumerate(parts))
    with contextlib.suppress(BinaryLogError):  # Some patterns ask for control characters.
        diagnose_bytes(form.replace("TEXT", kept).encode())


class NoDownloads(Attachments):
    def download(self, url: object, is_private: object) -> None:
        return None


@cache
def _attachments() -> Attachments:
    return NoDownloads(Api("http://127.0.0.1:1", Credentials(""), 0, print, Clock()))


def _issue(text: str) -> None:
    marker_of(text)
    body = f"{text}\n\n```\n[rank0]: RuntimeError: Address already in use\n```"
    Reader(_attachments(), lambda: False, ()).read(Issue(number=1, body=body), [])


def _answer(text: str) -> None:
    answer_text(
        Diagnosis(causes.PORT_IN_USE, "high", text, None, (Evidence(1, text),), (text,)), Reporter(), Project("off")
    )


TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 1, in '
WARNING = "[gloo/transport/tcp/pair.cc:1] bind: Address already in use"
# Each has the size that it is judged at first. The analyzer keeps 16 KB between two anchors whole.
ENTRIES: dict[str, tuple[Callable[[str], object], int]] = {
    "log line": (partial(_log, "Error\nTEXT\nRuntimeError: Address already in use\n"), 16_000),
    "line with anchors": (partial(_log, "Error\nTEXT Error ╯ exitcode: 1 Killed\n"), 16_000),
    "exception": (partial(_log, f"{TRACEBACK}main\nRuntimeError: TEXT\nexitcode: 1\n"), 16_000),
    "frame": (partial(_log, f"{TRACEBACK}TEXT\nValueError: no\n"), 16_000),
    "after a frame": (partial(_log, f"{TRACEBACK}main\nTEXT\nValueError: no\n"), 16_000),
    "after a warning": (partial(_log, f"{WARNING}\nTEXT\n{WARNING}\n"), 16_000),
    "redaction": (lambda text: hide_home_names(redact(f"key {text}")), 16_000),
    "arguments": (lambda text: redact_arguments([text, f"{text}=1"]), 16_000),
    "issue": (_issue, 65_536),
    "answer": (_answer, 16_000),
}
# Texts that are hard for code around the patterns, or for the Markdown parser, so no pattern leads to them.
KNOWN_HARD = {
    "issue": [Hostile("", unit) for unit in ("`", "```\n", "a```\n", "> ", "- ", "[", "\n", "<pre", "` ", "~~~ a\n")],
    "redaction": [
        Hostile("login @ :// ", unit)
        for unit in ("key=", "--key", "a.", 'token=\\"', "://a:", "curl ", "wandb login --", "\\", "/hooks/")
    ],
}


def _entries_for(place: str) -> list[str]:
    if place.startswith("redact"):
        return ["redaction", "arguments", "exception"]
    if place.startswith(("markdown", "comment")):
        return ["answer"]
    if (Path(bot.__path__[0]) / f"{place.partition('.')[0]}.py").exists():
        return ["issue"]
    if place.startswith("training_progress"):
        return ["log line", "after a warning"]
    if place.startswith(("tracebacks", "candidates", "explain")):
        return ["log line", "exception", "frame", "after a frame"]
    also = ["issue"] if place.startswith(("facts", "prefixes", "segments")) else []
    return ["log line", "line with anchors", "after a frame", *also]


def module_results() -> Iterator[Result]:
    _issue("")  # Loads the rules.
    results: dict[tuple[str, Hostile], Result] = {}
    patterns = module_patterns()
    print(f"{len(patterns)} patterns in the modules")
    for pattern, place in patterns.items():
        texts, compiled = hostile_texts(pattern), re.compile(pattern)
        # The bare pattern only picks the texts. Its callers decide how much of one it ever sees.
        for hostile in {*slowest(compiled.findall, texts, 2), *slowest(compiled.fullmatch, texts, 1)}:
            for entry in _entries_for(place):
                if (entry, hostile) not in results:
                    run, size = ENTRIES[entry]
                    results[entry, hostile] = measure(f"{place} in {entry}", run, hostile, size)
    yield from results.values()
    for entry, texts in KNOWN_HARD.items():
        run, size = ENTRIES[entry]
        yield from (measure(entry, run, hostile, size) for hostile in texts)
    for entry in ("log line", "exception", "issue"):  # The others get clipped text, or are much like these.
        run = ENTRIES[entry][0]
        passed = [result for (its, _), result in results.items() if its == entry and not result.fails(math.inf)]
        yield measure(f"{max(passed).name}, 1 MB", run, max(passed).hostile, LARGEST_SIZE)


def report(title: str, results: list[Result], limit: float) -> bool:
    failures = [result for result in results if result.fails(limit)]
    print(f"{title}: {len(results)} measured, {len(failures)} failed")
    for result in sorted({*failures, *sorted(results)[-SHOWN:]}, reverse=True):
        lead, unit = result.hostile
        status = "FAIL" if result in failures else "ok"
        print(
            f"  {status:4} {result.seconds * 1000:7.1f} ms  x{result.growth:<5.1f} {result.name}:"
            f" {lead[-30:]!r} + {unit[:40]!r} * n"
        )
    return bool(failures)


def main() -> int:
    signal.signal(signal.SIGVTALRM, _give_up)
    parts = {"rules": (rule_results, matching.PATTERN_SECONDS), "modules": (module_results, GIVE_UP_SECONDS)}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"no such part: {unknown.pop()}\n{__doc__}")
    return int(sum(report(name, list(parts[name][0]()), parts[name][1]) for name in sys.argv[1:] or parts) > 0)


if __name__ == "__main__":
    sys.exit(main())
