"""Hides secrets in text and in command lines. Standard library only."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise, repeat
from operator import contains
from typing import Any

MASK = "[redacted]"

# The patterns are kept as text, so that only those which a run needs are compiled.

# A name is secret by its last word, so that `tokenizer`, `max_tokens` and `eos_token` are not.
_SECRET_WORD = (
    r"(?:(?<!eos[-_])(?<!bos[-_])(?<!pad[-_])(?<!unk[-_])(?<!per[-_])token|secret|passw(?:or)?d|passphrase|credentials?"
    r"|(?:api|access|secret|private|account|auth|license|wandb|ssh|signing|encryption)[-_]?key(?:[-_]?id)?)"
)
# These also end ordinary names, such as `sort_key` and `forward_pass`. The word before them and the value decide.
_AMBIGUOUS_WORD = r"(?:key|pass|pwd?|auth|pat|creds|cookies?|webhook(?:[-_]?ur[il])?)"
_SECRET_QUALIFIERS = frozenset({
    "admin", "anthropic", "app", "aws", "azure", "basic", "client", "comet", "database", "db", "ftp", "gemini", "gh",
    "github", "gitlab", "hf", "http", "kaggle", "login", "mail", "master", "mlflow", "mongo", "mysql", "neptune",
    "openai", "pg", "postgres", "proxy", "redis", "root", "s3", "service", "smtp", "ssh", "user", "wandb",
})  # fmt: skip
_ORDINARY_QUALIFIERS = frozenset({
    "answer", "audio", "backward", "band", "barrier", "by", "cache", "caption", "column", "config", "data", "dict",
    "first", "foreign", "forward", "full", "group", "high", "id", "image", "index", "input", "json", "label", "last",
    "loss", "low", "metric", "missing", "model", "monitor", "multi", "no", "num", "object", "one", "output",
    "partition", "primary", "prng", "prompt", "pub", "public", "query", "response", "reward", "rng", "second", "single",
    "skip", "sort", "split", "state", "store", "target", "text", "two", "use",
})  # fmt: skip

_QUOTE = r"""\\{0,7}["']"""  # JSON within JSON has its quotes escaped.
_GAP = rf"(?:{_QUOTE}, ?{_QUOTE}| {{1,40}})"  # Between two words of a command, in a shell or in a printed list.
_NAME = rf"(?i)(?<![\w.-])([\w.-]*(?:{_SECRET_WORD}|{_AMBIGUOUS_WORD}))(?![\w.-])"
_AFTER_NAME = (
    rf"(?:{_QUOTE}\]?)? {{0,40}}=(?!=)\s?|{_QUOTE}\s?:\s?"
    r"|(?P<prose>: {1,40}(?=\S{0,15}\d|\S{16})| \.{3,80} (?=\S{16}))"
)
_AFTER_FLAG = rf"(?:{_QUOTE}, ?| +(?:\\\r?\n\s*)?)(?!(?:{_QUOTE})?--|[-\s]|\\\s)"
_VALUE = (
    r"""(\\{1,7}["']).{0,5000}?(?<!\\)\1|"(?:[^"\\\n]|\\.){0,5000}"|"[^"\n]*"|'[^'\n]*'|\(["'][^()\n]{0,500}\)"""
    rf"|\{{{_QUOTE}[^{{}}\n]{{0,2000}}\}}"
    rf"""|(?:{_QUOTE}(?=\w))?[^\s"',;&]+"""
)
_START_OF_VALUE = rf"""(?:{_QUOTE})?([^\s"',;&]{{0,200}}?)(?:{_QUOTE}|[\s,;&]|\Z|(?<=\S{{200}}))"""

# Kinds of value. A few letters, digits or both make a word; a generated secret has longer runs, or is a UUID.
_GENERATED = r"(?i)[a-z\d]{20}|(?=[a-z]{0,11}\d)(?=\d{0,11}[a-z])[a-z\d]{12}|[\da-f]{8}(?:-[\da-f]{4}){3}"
_WHOLE_KEY = r"[A-Za-z\d]{32}"
_WORDS = r"(?:[^\W\d_]|[-_./]|(?<![^\W_])\d{1,4}(?![^\W_]))*(?:[(\[{].*|[)\]}:]*)"
_NO_SECRET = (
    r"(?i)(?:true|false|none|null|yes|no|on|off|\d{0,3}(?:\.\d+)?)[)\]},]*|os\.(?:environ|getenv).*"
    r"|(?:[a-z]:)?[^\s:]*\.(?:pem|key|crt|pub|json|txt|ya?ml)"
)
_FOLDER = r"(?i)[/~.$%]|[a-z]:[\\/]|\\\\"

# The first group of each is the secret.
_COMMANDS = (
    rf"\bwandb(?:\.exe)?{_GAP}login(?:{_GAP}(?:--host{_GAP}|--)[\w:/.=-]{{1,200}}){{0,4}}{_GAP}(?:{_QUOTE})?"
    r"((?=[\w-]{0,15}\d|[\w-]{16})\w[\w-]{5,})",
    rf"""\bcurl\b[^\n|;]{{0,300}}?[ "'](?:-u|--user|--proxy-user)(?:{_GAP}|=)?["']?[^\s:"']{{1,100}}:([^\s"']+)""",
    rf"""\b(?:sshpass|(?:docker|podman){_GAP}login\b[^\n|;]{{0,200}}?){_GAP}-p{_GAP}?["']?([^\s"']+)""",
)
_URL_PATTERNS = (
    r"://[^\s/:@]{0,200}:([^\s/]{1,500})(?=@)",
    # A password with a slash. `host:8080/a@b` and `C:/a@b` have none, but a database's address has no such path.
    r"(?:(?:sql|postgres|redis|mongodb|amqp)s?://|://(?![^\s/:@]{0,200}:\d{1,5}/|[A-Za-z]:[\\/]))"
    r"""[^\s/:@\["']{0,200}:([^\s@"']{1,500}(?:@[^\s/"']{0,200})?)(?=@)""",
    r"://([\w-]{20,500})(?=@)",
)
_PATTERNS = (
    r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z))",
    rf"(?i)(?:\bauthorization(?:{_QUOTE})?\s?[:=]\s?(?:{_QUOTE})?(?:(?:bearer|basic|token) )?|\bbearer )"
    r"([\w.~+/=-]{8,})",
    r"""(?i)\bcookie: ?([\w.-]{1,100}=(?:[^\n"'\\]|(?<==)"[^"\s]{0,500}")*)""",
    r"(?i)[?&](?:sig|signature|key|x-amz-signature|x-goog-signature)=([^\s&\"']+)",
    # Whoever knows a webhook's path can post to it. An HTTP library's error shows the path without the host.
    r"(?i)(?:hooks\.slack\.com\\?/[a-z]{1,20}|hooks\.zapier\.com|\.webhook\.office\.com|/api\\?/webhooks"
    r"|/bot/v2/hook|/services(?=/T[A-Z\d]{8,12}/B))\\?/((?:[\w@%=.-]|\\?/)+)",
    r"""(?i)https?://[^\s"']{1,200}?/(?:web)?hooks?/(?=[\w@/-]{0,200}?(?:[a-z\d]{20}|-[\da-f]{12}))([\w@/-]+)""",
    r"/bot(\d{5,15}:[\w-]{20,})",
    r"(?:\b|(?<=\\n))(hf_[A-Za-z0-9]{20,}|gh[pousr]_[\w.-]{19,}[\w-]|github_pat_\w{20,}|glpat-[\w.-]{15,}[\w-]"
    r"|sk-[\w-]{20,}|xox[abprs]-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|(?:nvapi|pypi)-[\w-]{30,}"
    r"|wandb_v1_\w{20,}|eyJ[\w-]{8,2000}\.[\w-]{8,}\.[\w-]{8,})",
)
# Every match holds one of its signs, in lower case, and most text holds none.
_NAME_SIGNS = ("token", "secret", "pass", "cred", "key", "pw", "auth", "pat", "cookie", "webhook")
_COMMAND_SIGNS = ("login", "curl", "sshpass")
_SIGNS = (
    *("private key", "authorization", "bearer", "cookie", "key=", "sig=", "signature=", "hook", "/services/", "/bot"),
    *("hf_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "sk-", "xox", "akia", "asia", "aiza"),
    *("nvapi-", "pypi-", "wandb_v1_", "eyj"),
)
# A pattern that ignores case takes these for an i or an s, in lower case.
_LIKE_ASCII = ("i\u0307", "\u0131", "\u017f")
_HOME = re.compile(
    r"(?i)(\b[a-z]:[\\/]+Users[\\/]+|/mnt/[a-z]/Users/)(?:[^\\/\"\n:]{1,64}(?=[\\/])|[^\s\\/\"']+)"
    r"|([\\/](?:(?:nfs|data|u)?[-_]?homes?\d{0,3}|users?\d{0,3}|scratch)[\\/]+)[^\s\\/\"':,)]+"
)


_MIN_SECRET_LENGTH, _LINE_CHARACTERS = 8, 1000
_known: list[str] = []


def hide_secrets_of(argv: Sequence[str], env: Mapping[str, str]) -> None:
    """Makes `redact` also hide the secrets in these arguments and variables where a log prints them unnamed."""
    named = [*env.items(), *(argument.partition("=")[::2] for argument in argv)]
    named += [(flag, value) for flag, value in pairwise(argv) if flag.startswith("-") and not value.startswith("--")]
    values = set()
    for name, value in named:
        # `MODE_KEY=training` must not take that word out of every message.
        is_word = name.lower().endswith("key") and _is_words(value) and not _has_secret_word(name)
        if not is_word and _is_secret(name, value):
            values.add(value)
            if name.lower().endswith(("auth", "creds", "credentials")):
                values.add(value.partition(":")[2])
    line = " ".join(argv)
    parts = [line[start:end] for start, end in _matches(line, _COMMANDS, _COMMAND_SIGNS)]
    for text in (*argv, *(value for value in env.values() if "://" in value)):
        parts += [text[start:end].strip("\\\"'") for start, end in _secret_spans(text)]
    values.update(part for part in parts if not _is_words(part) and not part.startswith("$"))
    secrets = {value for value in values if len(value) >= _MIN_SECRET_LENGTH and not os.path.exists(value)}
    _known[:] = sorted({*_known, *secrets}, key=len, reverse=True)


def redact(text: str) -> str:
    """Returns the text with tokens, keys and passwords replaced by `MASK`."""
    for secret in _known:
        text = text.replace(secret, MASK)
    return _masked_line(text) if len(text) <= _LINE_CHARACTERS else _masked(text)


def _masked(text: str) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in sorted(_secret_spans(text)):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


_masked_line = lru_cache(maxsize=256)(_masked)  # The same warnings and exceptions recur in a folder of logs.


def redact_value(name: str, value: str) -> str:
    """Redacts the value of a variable or an option. One that the name marks as a secret is hidden whole."""
    return MASK if _is_secret(name, value) else redact(value)


def hide_home_names(text: str) -> str:
    """Hides the names of home folders, which would identify a person in text that is made public."""
    return _HOME.sub(lambda match: (match[1] or match[2]) + MASK, text)


def redact_arguments(argv: Sequence[str]) -> list[str]:
    """Redacts a command line, where a secret can also be the argument after its flag."""
    redacted = []
    for previous, argument in pairwise(["", *_without_command_secrets(argv)]):
        name, _, value = argument.partition("=")
        if previous.startswith("-") and not argument.startswith("--") and _is_secret(previous, argument):
            redacted.append(MASK)
        elif _is_secret(name, value):
            redacted.append(f"{name}={MASK}")
        else:
            redacted.append(redact(argument))
    return redacted


def _without_command_secrets(argv: Sequence[str]) -> list[str]:
    """Hides the arguments that only their program marks as secret, as in `wandb login KEY`."""
    arguments = list(argv)
    starts = [0, *accumulate(len(argument) + 1 for argument in argv)]
    # A script within one argument is text, which `redact` reads later.
    line = " ".join(argument.replace(" ", "_") for argument in argv)
    for start, _ in _matches(line, _COMMANDS, _COMMAND_SIGNS):
        index = bisect_right(starts, start) - 1
        arguments[index] = arguments[index][: start - starts[index]] + MASK
    return arguments


def _has_sign(text: str, signs: Sequence[str]) -> bool:
    lowered = text.lower()
    return any(map(contains, repeat(lowered), signs if lowered.isascii() else (*signs, *_LIKE_ASCII)))


def _matches(text: str, patterns: Sequence[str], signs: Sequence[str]) -> Iterator[tuple[int, int]]:
    if _has_sign(text, signs):
        for pattern in patterns:
            yield from (match.span(1) for match in re.finditer(pattern, text))


def _secret_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yields the start and end of each secret in the text. They may overlap."""
    yield from _matches(text, _PATTERNS, _SIGNS)
    yield from _matches(text, _COMMANDS, _COMMAND_SIGNS)
    if "@" in text:
        yield from _matches(text, _URL_PATTERNS, ("://",))
    if _has_sign(text, _NAME_SIGNS):
        yield from _named_values(text)


def _named_values(text: str) -> Iterator[tuple[int, int]]:
    """Yields the start and end of each value that follows the name of a secret."""
    done = 0
    for name in re.finditer(_NAME, text):
        if name.start() < done:
            continue
        gap = re.compile(_AFTER_NAME).match(text, name.end())
        if gap is None and name[1].startswith("--"):
            gap = re.compile(_AFTER_FLAG).match(text, name.end())
        if gap is None and text[name.start() - 1 : name.start()] in ("{", ","):  # Hydra's {NAME:value,NAME:value}.
            gap = re.compile(r":(?=[\w\"'])").match(text, name.end())
        if gap is None or text.startswith(MASK, gap.end()):
            continue
        # Only the start is judged, or a line of many names would be read to its end for each.
        start = re.compile(_START_OF_VALUE).match(text, gap.end())
        is_secret = _has_secret_word(name[1]) or (start and _is_secret(name[1], start[1], bool(gap.lastgroup)))
        if is_secret and (value := re.compile(_VALUE).match(text, gap.end())):
            done = value.end()
            yield value.span()


def _has_secret_word(name: str) -> bool:
    return re.search(rf"(?i){_SECRET_WORD}\Z", name[-40:]) is not None


def _is_words(value: str) -> bool:
    """Returns whether the value reads as words or as code, like `loss`, `layers.0.weight` and `names[0]`."""
    return re.fullmatch(_WORDS, value[:200]) is not None and not re.search(_GENERATED, value[:200])


def _is_secret(name: str, value: str, in_prose: bool = False) -> bool:
    """Returns whether the value of this variable, option or field is a secret."""
    if not value or not _has_sign(name, _NAME_SIGNS) or not re.fullmatch(r"[\w.+-]+", name):
        return False
    if _has_secret_word(name):
        return True
    spelt = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name[-80:])
    ending = re.search(rf"([a-z\d]*?)([-_.]?)({_AMBIGUOUS_WORD})\Z", spelt.lower())
    if ending is None or re.fullmatch(_NO_SECRET, value[:200]):
        return False
    qualifier, separator, word = ending.groups()
    if word.startswith("webhook"):
        return "/" in value
    if qualifier in _SECRET_QUALIFIERS:
        return True
    if qualifier and not separator:  # Such as `bypass` and `monkey`.
        return False
    if qualifier in _ORDINARY_QUALIFIERS:
        return qualifier not in ("cache", "object", "pub", "public") and re.match(_WHOLE_KEY, value) is not None
    if word == "pwd" and not qualifier and re.match(_FOLDER, value):
        return False
    if qualifier:
        return name.isupper() or _suits(word, value)
    if name.startswith("-") or (name.isupper() and not in_prose):
        return True
    if in_prose or word == "key":  # torch's store, and any dictionary, has keys.
        return re.search(_GENERATED, value[:200]) is not None
    return _suits(word, value)


def _suits(word: str, value: str) -> bool:
    """Returns whether the value can be a secret of this kind. A password may be a word, but a key is not."""
    is_collection = (word, value) in (("auth", "("), ("cookies", "{"))  # The value's start ends at the first quote.
    return word in ("pass", "pwd") or is_collection or not _is_words(value)


def redact_all(value: Any) -> Any:
    """Returns JSON data with the secrets in all its strings redacted."""
    if isinstance(value, dict):
        return {
            key: redact_value(str(key), item) if isinstance(item, str) else redact_all(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        # Any list of words may be a command line.
        return redact_arguments(value) if all(isinstance(item, str) for item in value) else [*map(redact_all, value)]
    return redact(value) if isinstance(value, str) else value
