"""Tells what a program printed from what a person says about it, in a post's Markdown."""

import re
from collections.abc import Collection, Iterator
from itertools import islice, pairwise

from ddp_watch.analyzer.parsing.prefixes import prefix_length
from ddp_watch.analyzer.parsing.segments import message_start

_HINT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_UNTICKED = re.compile(r"(?m)^ {0,8}[-*] \[ \] .*")
_QUOTE = re.compile(r"(?: {0,3}> ?){0,8}")
_FENCE = re.compile(r" {0,12}(?P<mark>`{3,}|~{3,})(?P<rest>.*)")
_SOURCE_LANGUAGES = ("diff", "patch", "c", "cpp", "c++", "cuda", "go", "rust", "js", "markdown", "md")
_TAG = re.compile(r"(?i)</?(?:details|summary|code|p|b|i|em|strong|blockquote)(?: open)?>")
_BREAK = re.compile(r"(?i)<br ?/?>")
_ESCAPED = re.compile(r"\\([_*\[\]<>#|~])")
_SOURCE = re.compile(
    r"\s*(?:[-+] *)?(?:(?:raise|assert|return|if|elif|except|with|def|class|echo|grep) |# |// |[rf]?[\"'].*[\"'],$"
    r"|[\w.]{1,60} = |(?:print|log\w*\.\w+|logging\.\w+|warnings\.warn|self\.\w+|pytest\.\w+|re\.\w+)\()"
)
_FRAME = re.compile(r'File "[^"]{1,500}", ?line \d')
# Marks that programs leave, and that people seldom type.
_PRINTED = re.compile(
    r"\w\.(?:cc|cpp|cu|c|h|hpp|py) ?:\d|\bNCCL (?:INFO|WARN|error in)|\bnccl[A-Z]\w+: |\w<\d+>|\(pid:? ?\d|\bpid=\d"
    r"|^\[[Ee]rrno -?\d|\(errno: \d|\bexitcode ?:|^\[[^\]]{0,80}\d[^\]]{0,80}\](?!\()|\w::\w+:\w"
    r"|^\W{0,2}[\w.-]*(?:[a-z][A-Z_]|::|\.py|\(\))[\w.:()-]*: |^(?:[\w-]{1,30}: ){0,2}(?i:error|fatal)(?: #\d+)?: "
    r"|^(?:Last error:|what\(\):|frame #\d|NVRM: |Exception has occurred: |[│╭╰]|[$+] |(?:export |set )?[A-Z_]{4,}=)"
    r"|^(?:Killed|Terminated|(?:Bus error|Aborted|Segmentation fault)(?: \(core dumped\))?)$"
)
_PERSONAL = re.compile(r"\bI(?:'m|'ve|'d)? [a-z]|\b(?:[Mm]y|[Tt]hanks|[Aa]nyone|[Mm]aybe)\b|\?$")
_NOT_MET = re.compile(
    r"(?i)(?:no longer|n't|\bnot|\bnever|used to) (?:get|see|hit|have|raise|throw|fail)|\bin case\b|\bunlike\b"
    r"|\b(?:if|when(?:ever)?) (?:you|users?|someone|people|they)\b|\b(?:instead of|rather than|such as|e\.g\.)\W*$"
    r"|\b(?:should|could|would|to|please) (?:also )?(?:handle|catch|explain|document|mention|retry|raise|detect)"
    r"|^\W*(?:handle|catch|explain|document|retry|detect)\b"
)
_REPORTED = re.compile(
    r"(?i)(?:\b(?:get|gets|got|getting|gives|throws|threw|raises|says|prints|shows|seeing|hit|hitting)"
    r"|\b(?:fail|crash|die|exit|abort|end|stop)\w{0,3}(?: \w+){0,3} with|\berror(?: message)?(?: is|:))"
    r"(?: (?:an?|the|this|following|error|message)){0,3}:? {0,2}"
    r"(?:`(?P<ticked>[^`]{8,})`|[\"“](?P<double>[^\"“”]{8,})[\"”]|['‘](?P<single>.{8,}?)['’](?!\w))"  # noqa: RUF001
)
_CLOSERS = {"`": "`", '"': '"', "“": "”", "'": "'"}
_LEAD_CHARACTERS = 120
_MOST_REPORTED = 20


def visible(markdown: str) -> str:
    """Without what an issue template put there: its hidden hints, and the boxes that were not ticked."""
    return _UNTICKED.sub("", _HINT.sub("", markdown.replace("\r\n", "\n")))


def printed_text(markdown: str, others_lines: Collection[str] = ()) -> str:
    """The program output in a post. A quotation of one of `others_lines` is somebody else's report."""
    kept: list[str] = []
    reported: list[str] = []
    in_log = False
    since_frame = 99
    for (line, is_fenced), (following, _) in pairwise([*_lines(markdown, others_lines), ("", False)]):
        since_frame = 0 if _FRAME.search(line) else since_frame + 1
        if since_frame > 2 and _SOURCE.match(line):
            continue
        adjoins_a_log = (in_log and bool(line.strip())) or (_may_open_a_log(line) and _is_printed(following))
        in_log = not is_fenced and (_is_printed(line) or (adjoins_a_log and not _is_personal(line)))
        # An issue form fences all that is typed into its field.
        if in_log or (is_fenced and not _is_personal(line)):
            kept.append(line)
        else:
            kept += _in_prose(line)
            reported += _reported(line)
    text = "\n".join(kept)
    return "\n".join([text, *(message for message in reported[:_MOST_REPORTED] if message not in text)])


def _lines(markdown: str, others_lines: Collection[str]) -> Iterator[tuple[str, bool]]:
    fence, is_source = "", False
    for raw in markdown.split("\n"):
        line = _QUOTE.sub("", raw, count=1)
        if line != raw and line.strip() in others_lines and not _FENCE.match(line):
            continue
        match = _FENCE.fullmatch(line)
        if match and not fence:
            rest = match["rest"].strip()
            fence = "" if rest.endswith("```") else match["mark"]
            is_source = rest.lower() in _SOURCE_LANGUAGES
            yield rest.strip("`") * (" " in rest), True  # A log that was pasted right after the mark.
        elif fence.startswith(("`", "~")) and line.rstrip().endswith(fence):
            yield line.rstrip().rstrip(fence[0]), True
            fence = ""
        elif fence.startswith(("`", "~")):
            yield "" if is_source else line, True
        else:
            is_fenced = bool(fence) or "<pre" in line or line.startswith(("    ", "\t"))
            fence = "<pre>" if (fence or "<pre" in line) and "</pre>" not in line else ""
            line = _TAG.sub("", re.sub(r"</?pre\b[^<>]{0,100}>", "", line))
            yield from ((part, is_fenced) for part in _BREAK.split(line if is_fenced else _ESCAPED.sub(r"\1", line)))


def _may_open_a_log(line: str) -> bool:
    """A person's words before a log begin with a capital, or end in a colon."""
    return line[:1].islower() and not line.rstrip().endswith(":")


def _is_personal(line: str) -> bool:
    return bool(_PERSONAL.search(line.rstrip())) and not _is_printed(line)


def _is_printed(line: str) -> bool:
    text = line.strip()
    start = message_start(text)
    lead = text[:start][:_LEAD_CHARACTERS]
    if start == 0 or prefix_length(line) > 2:
        return True
    mark = _PRINTED.search(lead)
    return (
        mark is not None and "`" not in lead[: mark.start()] and not (_PERSONAL.search(lead) or _NOT_MET.search(lead))
    )


def _in_prose(line: str) -> Iterator[str]:
    """An exception with its message, or a log that follows a colon."""
    start = message_start(line)
    colons = (colon.end() for colon in islice(re.finditer(": ", line[:start]), 3))
    start = next((end for end in colons if _is_printed(line[end:])), start)
    whole = line.strip()
    if start is not None and not _is_denied(line[:start]):
        start += line.startswith(tuple(_CLOSERS), start)
        closer = _CLOSERS.get(line[start - 1 : start])
        end = line.rfind(closer, start) if closer and "Traceback" not in line else -1
        yield line[start:end] if end > 0 else line[start:]
    elif len(whole) > 2 and whole[0] == whole[-1] == "`" and "`" not in whole.strip("`"):
        yield whole.strip("`")


def _reported(line: str) -> Iterator[str]:
    """Messages in quotation marks that the writer says they got."""
    for match in _REPORTED.finditer(line[:5000]):
        if not _is_denied(line[: match.start(match.lastgroup or 0)]):
            yield match[match.lastgroup or 0]


def _is_denied(lead: str) -> bool:
    return bool(_NOT_MET.search(re.split(r"[.!?] (?=[A-Z])", lead[-_LEAD_CHARACTERS:])[-1]))
