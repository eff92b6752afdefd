"""Writes docs/causes.md from the rules and the corpus. With --check, only says whether it is up to date."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from ddp_watch.rule_cases import read_cases
from ddp_watch.signatures.causes import CAUSES
from ddp_watch.signatures.loader import load_rules
from ddp_watch.signatures.records import Advice, Rule

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "causes.md"
BEFORE_ANCHOR, AFTER_ANCHOR = 70, 110
INTRODUCTION = """\
# Causes, messages and fixes

<!-- Written by scripts/causes_page.py; edit the rules instead. -->

This page lists every cause that ddp-watch can name, the messages that show it, and what to do about each. To look up an
error, search the page for a few of its words. The messages come from sample logs, so their ports, addresses and sizes
will differ from yours. The id in brackets after a message is that of its [rule](rules.md).

[Fixes](fixes.md) says what `ddp-watch --` does about each cause by itself. Advice that is marked "Applied" is such a
fix, of the [class](fixes.md#classes) that is given."""
VALUE_WORDS = {
    "os": "the system",
    "launcher": "the launcher",
    "framework": "the framework",
    "torch": "the version of torch",
    "nccl": "the version of NCCL",
    "nccl_cuda": "the build's version of CUDA",
}


def prose(template: str) -> str:
    text = re.sub(r"\{([a-z_]+)(?:\|([^{}]*))?\}", lambda match: match[2] or match[1].upper(), template)
    return "`".join(part if n % 2 else re.sub(r"([<*])", r"\\\1", part) for n, part in enumerate(text.split("`")))


def message(rule: Rule, logs: list[str]) -> str:
    for line in (" ".join(line.split()) for log in logs for line in reversed(log.splitlines())):
        for anchor in rule.anchors:
            if (at := line.find(anchor)) >= 0 and not line.startswith(("raise ", "File ")):
                start = line.rfind(" ", 0, max(at - BEFORE_ANCHOR, 0)) + 1
                end = line.find(" ", at + len(anchor) + AFTER_ANCHOR)
                return line[start : end if end > 0 else None].replace("`", "'")
    return rule.anchors[0].strip() if rule.anchors else f"exit status {', '.join(rule.exit)}"


def condition_words(name: str, condition: str) -> str:
    subject = VALUE_WORDS.get(name, f"`{name}`")
    if not re.fullmatch(r"[\w|]*", condition):
        return f"{subject} matches `{condition}`"
    words = sorted(condition.split("|"), key=lambda word: not word)
    return f"{subject} is " + " or ".join(word or "not shown in the log" for word in words)


def advice_line(entry: Advice) -> str:
    conditions = ", and ".join(condition_words(name, condition) for name, condition in entry.when.items())
    commands = [*(f"unset {name}" for name in entry.unset), *(f"{name}={value}" for name, value in entry.env.items())]
    steps = [f"remove `{unwanted}` from {name}" for name, unwanted in entry.remove.items()]
    steps += [f"`{' '.join(commands)}`"] if commands else []
    text = prose(entry.text + (f": {', and '.join(steps)}" if steps else ""))
    text += f" **Applied: {entry.risk}.**" if entry.risk else ""
    return f"{text} (This applies if {conditions}.)" if conditions else text


def lines() -> Iterator[str]:
    rule_set, cases = load_rules(), read_cases(ROOT / "corpus")
    yield from (INTRODUCTION, "", "| Cause | Meaning |", "|---|---|")
    yield from (f"| [`{cause.id}`](#{cause.id}) | {cause.meaning} |" for cause in CAUSES.values())
    for cause in CAUSES.values():
        yield from ("", f"## {cause.id}", "", f"{cause.meaning} {prose(cause.advice)}", "")
        if shared := rule_set.advice.get(cause.id):
            yield from (*(f"- {advice_line(entry)}" for entry in shared), "", "Messages:", "")
        for rule in (rule for rule in rule_set.rules if rule.cause == cause.id):
            logs = [case.log for case in cases if rule.id == case.signature or rule.id in case.harmless]
            yield f"- `{message(rule, logs)}`<br>{prose(rule.summary)} (`{rule.id}`)"
            yield from (f"  - {advice_line(entry)}" for entry in rule.advice)


def main() -> int:
    page = "\n".join(lines()) + "\n"
    if "--check" not in sys.argv:
        PAGE.write_text(page, encoding="utf-8")
    elif not PAGE.exists() or PAGE.read_text(encoding="utf-8") != page:
        print("docs/causes.md is out of date; run: python scripts/causes_page.py")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
