"""The hidden lines that the bot's comment begins with. Posted comments hold them, so they are a stored format."""

import hashlib
import re

from ddp_watch.bot.languages import languages

_QUOTATION = re.compile(r"(?m)(?:^>.*\n?)+")
_MARKER = re.compile(
    r"(?m)^<!-- ddp-watch (?P<cause>[a-z0-9-]+) (?P<digest>[0-9a-f]+) -->"
    r"(?:\r?\n<!-- fingerprint (?P<fingerprint>[0-9a-f]+)(?: first (?P<first>\d{1,15}))? -->)?"
)
DIGEST_LENGTH = 12


def marker_of(body: str) -> re.Match[str] | None:
    """Returns the marker in a comment. It must begin a line, which it does not in a quotation of the comment."""
    return _MARKER.search(body)


def marker(cause: str, text: str, fingerprint: str | None = None, first: int | None = None) -> str:
    """Returns the marker for a text. `first` is the earliest issue with the same fingerprint."""
    line = f"<!-- ddp-watch {cause} {hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]} -->"
    return f"{line}\n<!-- fingerprint {fingerprint}{f' first {first}' if first else ''} -->" if fingerprint else line


def was_edited(body: str) -> bool:
    """Returns whether a comment of ours no longer has the text that its marker was made for."""
    found = marker_of(body)
    assert found, "it is one of our comments"
    paragraphs = body[found.end() :].replace("\r\n", "\n").strip().split("\n\n")
    if found["first"]:
        del paragraphs[-2:-1]  # The link to the first issue.
    return not marker(found["cause"], "\n\n".join(paragraphs)).endswith(f"{found['digest']} -->")


def says_the_same(old: str, new: str) -> bool:
    """Returns whether two comments have the same marker. So a maintainer's edit stays until the answer changes."""
    return new.partition("\n")[0] in old


def without_quoted_answers(body: str) -> str:
    """Removes quotations of the bot's answers, whose log lines would bring an earlier diagnosis back."""
    labels = [language.frame["cause"] for language in languages().values()]
    if not any(label in body for label in labels):
        return body
    return _QUOTATION.sub(lambda quoted: "" if any(label in quoted[0] for label in labels) else quoted[0], body)
