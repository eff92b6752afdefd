"""Hides secrets in text and in command lines. Standard library only."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

MASK = "[redacted]"

# A name is secret by its last word, so that `tokenizer`, `max_tokens` and `eos_token` are not.
_SECRET_NAME = (
    r"(?:(?<!eos[-_])(?<!bos[-_])(?<!pad[-_])(?<!unk[-_])(?<!per[-_])token|secret|passw(?:or)?d|passphrase|credentials?"
    r"|(?:api|access|secret|private|account|auth|license|wandb|ssh|signing|encryption)[-_]?key(?:[-_]?id)?)"
)
_VALUE = r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s"',;&]+)"""
_SECRET_FLAG = re.compile(rf"--?[\w.-]*{_SECRET_NAME}", re.IGNORECASE)
_SECRET_ASSIGNMENT = re.compile(rf"([\w.+-]*{_SECRET_NAME}=).+", re.IGNORECASE | re.DOTALL)

# The first group of each is kept, and the rest of the match is hidden.
_PATTERNS = (
    r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)",
    r"(://[^\s/:@]{0,200}:)[^\s/]{1,500}(?=@)",
    r"(://)[\w-]{20,500}(?=@)",
    r"(?i)(\bauthorization[\"']?\s?[:=]\s?[\"']?(?:(?:bearer|basic|token) )?|\bbearer )[\w.~+/=-]{8,}",
    rf"""(?i)({_SECRET_NAME}(?:["']?\s?=\s?|["']\s?:\s?|: (?=\S*\d|\S{{16}})))(?!\[redacted\]){_VALUE}""",
    rf"""(?i)((?<![\w-])--[\w.-]{{0,60}}{_SECRET_NAME}(?:["'], | +))(?!-|\[redacted\]){_VALUE}""",
    r"(?i)([?&](?:sig|signature|key|x-amz-signature|x-goog-signature)=)[^\s&\"']+",
    r"()\b(?:hf_[A-Za-z0-9]{20,}|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|sk-[\w-]{20,}"
    r"|xox[abprs]-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|(?:nvapi|pypi)-[\w-]{30,}|wandb_v1_\w{20,}"
    r"|eyJ[\w-]{8,2000}\.[\w-]{8,}\.[\w-]{8,})",
)
# Every match of those holds one of these, in lower case, and most text holds none.
_SIGNS = (
    *("://", "authorization", "bearer", "token", "secret", "pass", "credential", "key", "sig=", "signature="),
    *("hf_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "sk-", "xox", "akia", "asia", "aiza"),
    *("nvapi-", "pypi-", "wandb_v1_", "eyj"),
)
_HOME = re.compile(
    r"(?i)(\b[a-z]:[\\/]+Users[\\/]+|/mnt/[a-z]/Users/)(?:[^\\/\"\n:]{1,64}(?=[\\/])|[^\s\\/\"']+)"
    r"|([\\/](?:(?:nfs|data|u)?[-_]?homes?\d{0,3}|users?\d{0,3}|scratch)[\\/]+)[^\s\\/\"':,)]+"
)


_MIN_SECRET_LENGTH = 8
_known: list[str] = []


def hide_secrets_of(argv: Sequence[str], env: Mapping[str, str]) -> None:
    """Makes `redact` also hide the secrets in these arguments and variables where a log prints them unnamed."""
    named = [*env.items(), *(argument.partition("=")[::2] for argument in argv)]
    named += [(flag, value) for flag, value in pairwise(argv) if flag.startswith("-") and not value.startswith("--")]
    values = {value for name, value in named if _SECRET_ASSIGNMENT.fullmatch(f"{name}=x")}
    secrets = {value for value in values if len(value) >= _MIN_SECRET_LENGTH and not os.path.exists(value)}
    _known[:] = sorted({*_known, *secrets}, key=len, reverse=True)


def redact(text: str) -> str:
    """Returns the text with tokens, keys and passwords replaced by `MASK`."""
    for secret in _known:
        text = text.replace(secret, MASK)
    lowered = text.lower()
    if text.isascii() and not any(sign in lowered for sign in _SIGNS):
        return text
    for pattern in _PATTERNS:
        text = re.sub(pattern, rf"\g<1>{MASK}", text)
    return text


def hide_home_names(text: str) -> str:
    """Hides the names of home folders, which would identify a person in text that is made public."""
    return _HOME.sub(lambda match: (match[1] or match[2]) + MASK, text)


def redact_arguments(argv: Sequence[str]) -> list[str]:
    """Redacts a command line, where a secret can also be the argument after its flag."""
    redacted = []
    for previous, argument in zip(["", *argv], argv, strict=False):
        if _SECRET_FLAG.fullmatch(previous) and not argument.startswith("--"):
            redacted.append(MASK)
        elif argument.count("=") == 1 and (assignment := _SECRET_ASSIGNMENT.fullmatch(argument)):
            redacted.append(assignment[1] + MASK)
        else:
            redacted.append(redact(argument))
    return redacted
