"""Finds the fixes that a reporter says they have tried in vain."""

import re
from collections.abc import Iterator, Sequence

from ddp_watch.bot.languages import says, topics_in

# A variable, a flag or an argument's name.
_TERM = re.compile(
    r"(?<![A-Za-z_])(?:[A-Z][A-Z\d]+(?:_[A-Z\d]+)+|PYTHON[A-Z\d]+|--[a-z][\w.-]{2,}|[a-z]+(?:_[a-z]+)+)", re.ASCII
)
_IN_CODE = re.compile(r"`[^`]+`")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z])|(?<=[\u3002\uff01\uff1f])|(?<![:\uff1a\n])\n(?!\s*(?:[-*]|\d+\.) )")
_LAUNCHERS_OWN = frozenset({"init_process_group", "__name__"})


def tried_advice(advice: Sequence[str], statements: Sequence[tuple[str, bool]]) -> list[str]:
    """Returns the advice that was tried.

    Each statement is what the reporter wrote in one post, and whether that was after the bot's answer. A reply such as
    "that did not help" names no fix, and is about the one that stood first at that time.
    """
    tried: list[str] = []
    for text, follows_the_answer in statements:
        sentences = list(_attempts(text))
        named = [item for sentence in sentences for item in _named_in(sentence, advice)]
        if not named and follows_the_answer and any(map(_is_about_the_answer, sentences)):
            named = [item for item in advice if item not in tried][:1]
        tried += [item for item in dict.fromkeys(named) if item not in tried]
    return [item for item in advice if item in tried]


def _attempts(text: str) -> Iterator[str]:
    sentences = [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip()]
    for sentence, following in zip(sentences, [*sentences[1:], ""], strict=False):
        was_in_vain = says("in_vain", sentence) or (says("in_vain", following) and not _terms(following))
        if not says("not_yet", sentence) and (
            was_in_vain or (says("tried", sentence) and not says("worked", sentence))
        ):
            yield sentence


def _is_about_the_answer(sentence: str) -> bool:
    return says("in_vain", sentence) and not _terms(sentence) and not topics_in(sentence)


def _terms(text: str) -> set[str]:
    return {term.strip("-.").lower().replace("-", "_") for term in _TERM.findall(text)} - _LAUNCHERS_OWN


def _named_in(sentence: str, advice: Sequence[str]) -> Iterator[str]:
    """Yields, for each thing that the sentence names, the first advice that is about it."""
    for term in _terms(sentence):
        yield from [item for item in advice if term in _terms(" ".join(_IN_CODE.findall(item)) or item)][:1]
    # "The port is still taken" names a topic too, but only as the fault.
    for topic in topics_in(sentence) if says("tried", sentence) or says("changed", sentence) else ():
        yield from [item for item in advice if re.search(rf"(?i)(?<![a-z]){re.escape(topic)}\b", item)][:1]
