"""What the analyzer remembers or skips to save time changes no answer."""

import re

import pytest
import regex

from ddp_watch.analyzer.diagnosing import endings, guesses
from ddp_watch.analyzer.parsing import prefixes, segments
from ddp_watch.analyzer.parsing.shapes import Memo
from ddp_watch.analyzer.patterns import LatePattern
from ddp_watch.analyzer.redact import MASK, redact
from ddp_watch.analyzer.stream import diagnose_bytes
from ddp_watch.signatures.phrases import may_match
from ddp_watch.signatures.templates import holds


def test_no_pattern_for_shapes_tells_digits_apart():
    patterns = [one for module in (prefixes, segments) for one in vars(module).values() if isinstance(one, LatePattern)]
    patterns += [endings._TRAINING_OVER, endings._WORK_OVER, guesses._FATAL, guesses._ERROR]
    sources = [one.pattern for one in patterns if isinstance(one.pattern, str)]
    assert [source for source in sources if re.search(r"\d", re.sub(r"\{[\d,]+\}|0-9|\\1", "", source))] == []


def test_lines_of_one_shape_keep_their_own_numbers():
    for rank, line in ((1, 23), (7, 48)):
        log = f'Traceback (most recent call last):\n  File "fit.py", line {line}, in <module>\nKeyError: {rank}\n'
        diagnosis = diagnose_bytes("".join(f"[rank{rank}]: {one}\n" for one in log.splitlines()).encode())
        assert (diagnosis.rank, diagnosis.details["location"]) == (rank, f"fit.py:{line}")


def test_a_memo_is_bounded_in_bytes():
    lengths = Memo(len, megabytes=1)
    assert [lengths["x" * size] for size in range(100_000, 100_050)] == list(range(100_000, 100_050))
    assert len(lengths) <= 11


@pytest.mark.parametrize(
    "condition",
    [".*not leaf.*", ".*doesn.t fit.*", ".*not leaf.*|.*too big.*", ".*(?:not leaf|too big).*", ".*not leaf|too big.*"],
)
@pytest.mark.parametrize("value", ["is not leaf", "it doesn't fit", "too big", "is too big", "not leaf\n", "fit", ""])
def test_a_condition_of_plain_phrases_is_still_a_pattern(condition, value):
    assert holds(condition, value) is bool(re.fullmatch(condition, value))


@pytest.mark.parametrize("name", ["secret", "\u017fecret", "credent\u0131als", "CREDENT\u0130ALS", "api_\u212aey"])
def test_a_secret_is_found_among_letters_beyond_ascii(name):
    assert redact(f"\u2588 {name}=hunter2hunter2") == f"\u2588 {name}={MASK}"


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("colou?r", "color"),
        ("full{0,2} disk", "ful disk"),
        ("disk (?:is )?full", "disk full"),
        ("disk (?:full|)", "disk "),
        ("(?i)disk full", "DISK FULL"),
        ("(?i:disk) full", "DISK full"),
        ("disk (?i)full", "disk FULL"),
        ("(?<!local )disk(?! is fine)", "disk"),
        ("(?x) disk\\ full s ? # or over quota", "disk full"),
        ("(?x) disk [ ] full s ?", "disk full"),
        ("(?:disk full){e<=1}", "disc full"),
        ("[[:alpha:]]isk full", "disk full"),
        ("[]abc]isk full", "]isk full"),
        (r"\x64isk\N{SPACE}full", "disk full"),
        (r"(?P<word>disk) (?P=word)", "disk disk"),
    ],
)
def test_phrases_never_rule_out_a_match(pattern, text):
    assert regex.search(pattern, text) and may_match(pattern, text)


def test_phrases_rule_out_a_text_that_lacks_them():
    pattern = r"(?P<program>torchrun|deepspeed)(?:\.exe)?: error: \w+|launch\.py failed"
    assert may_match(pattern, "torchrun: error: bad") and not may_match(pattern, "slurmstepd: error: bad")


def test_a_lone_frame_holds_no_second_message(cases):
    lines = [line.strip() for case in cases for line in case.log.splitlines()]
    lines += [f'File "a/{word}.py", line 1, in x{word}' for word in ("KeyError", "WARNING", "Traceback", "E0101")]
    frames = list(filter(segments._LONE_FRAME.fullmatch, lines))
    assert len(frames) > 20 and [frame for frame in frames if list(segments._cuts(frame))] == []


@pytest.mark.parametrize("place", range(12))
def test_a_message_between_the_redraws_of_a_bar_is_kept(place):
    redraws = [f"{step}%|###       | {step}/99 [00:{step}<00:31,  2.81it/s]" for step in range(30, 42)]
    redraws[place] += "RuntimeError: Address already in use"
    assert diagnose_bytes("\r".join([*redraws, "\n"]).encode()).cause == "port-in-use"
