"""Tells what a program printed from what a person says about it, in a post's Markdown."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt

from ddp_watch.analyzer.parsing.prefixes import prefix_length
from ddp_watch.analyzer.parsing.segments import message_start

_HINT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_UNTICKED = re.compile(r"(?m)^ {0,8}[-*] \[ \] .*")
_QUOTE = re.compile(r"(?: {0,3}> ?){0,8}")
# It knows only fences and paragraphs. So it finds a fence however far it is indented, and takes linear time.
_FENCE_PARSER = MarkdownIt("zero").enable("fence").disable(["normalize", "inline", "text_join"])
# People often put the closing mark at the end of a log's last line, where Markdown does not take it for one.
_TRAILING_FENCE = re.compile(r"(?m)^([ \t]*(?:`{3,}[^`\n]+|[^`\s](?:(?!```).)*))(?<!`)(`{3,})[ \t]*$")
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
    r"|^[A-Z]{4,12} : |^(?:Killed|Terminated|(?:Bus error|Aborted|Segmentation fault)(?: \(core dumped\))?)$"
)
_PERSONAL = re.compile(r"\bI(?:'m|'ve|'d)? [a-z]|\b(?:[Mm]y|[Tt]hanks|[Aa]nyone|[Mm]aybe)\b|\?$")
_HYPOTHETICAL = re.compile(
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
_MAX_REPORTED = 20
_LINES_AT_EACH_END = 2000
_MIDDLE = "\ue000"  # It stands for the middle of a long post.
_SETTING = re.compile(
    r"\s*(?:[$>] )?(?:export |set |\$env:|os\.environ|[A-Z_]{4,}=|(?:torchrun|accelerate|python|pip)\b)"
)
_LINES_OF_SETTINGS = 6


class PostText(NamedTuple):
    """`printed` is a program's output. `prose` is the writer's own words, with the commands that they introduce."""

    printed: str
    prose: str


def visible(markdown: str) -> str:
    """Returns the text without an issue template's hidden hints and unticked boxes."""
    return _UNTICKED.sub("", _HINT.sub("", markdown.replace("\r\n", "\n")))


def read_post(markdown: str, others_lines: Collection[str] = ()) -> PostText:
    """Parts a post into output and prose. A quotation of one of `others_lines` is somebody else's report."""
    markdown, middle = _shortened(markdown)
    kept: list[str] = []
    reported: list[str] = []
    prose: list[str] = []
    in_log = False
    since_frame = since_prose = 99
    for (line, is_fenced), (following, _) in pairwise([*_lines(markdown, others_lines), ("", False)]):
        since_frame = 0 if _FRAME.search(line) else since_frame + 1
        since_prose += 1
        if line == _MIDDLE:
            kept.append(middle)
        if not line.strip():
            in_log = False
            kept += [line] if is_fenced else []
        if not line.strip() or line == _MIDDLE or (since_frame > 2 and _SOURCE.match(line)):
            continue
        adjoins_a_log = in_log or (_may_open_a_log(line) and _is_printed(following))
        in_log = not is_fenced and (_is_printed(line) or (adjoins_a_log and not _is_personal(line)))
        # An issue form fences all that is typed into its field.
        if in_log or (is_fenced and not _is_personal(line)):
            kept.append(line)
            if since_prose <= _LINES_OF_SETTINGS and prose and _SETTING.match(line):
                prose[-1] += f" {line.strip()}"
        else:
            kept += _in_prose(line)
            reported += _reported(line)
            prose.append(line)
            since_prose = 0
    text = "\n".join(kept)
    printed = "\n".join([text, *(message for message in reported[:_MAX_REPORTED] if message not in text)])
    return PostText(printed, "\n".join(prose))


def _shortened(markdown: str) -> tuple[str, str]:
    """Returns a post without its middle, and that middle. Nobody types that much, so it is taken for a log."""
    if markdown.count("<br") > 2 * _LINES_AT_EACH_END:
        markdown = _BREAK.sub("\n", markdown)
    lines = markdown.replace(_MIDDLE, "").split("\n")
    middle = "\n".join(lines[_LINES_AT_EACH_END:-_LINES_AT_EACH_END])
    if middle:
        open_fence = ["```"] if f"\n{middle}".count("\n```") % 2 else []
        lines[_LINES_AT_EACH_END:-_LINES_AT_EACH_END] = [_MIDDLE, *open_fence]
    return "\n".join(lines), middle


def _lines(markdown: str, others_lines: Collection[str]) -> Iterator[tuple[str, bool]]:
    """Yields each line without its markup, and whether it stands in a code block."""
    text = _TRAILING_FENCE.sub(r"\1\n\2", "\n".join(_unquoted(markdown, others_lines)))
    lines, position = text.split("\n"), 0
    for token in _FENCE_PARSER.parse(text):
        if token.type != "fence" or token.map is None:
            continue
        yield from _unfenced_lines(lines[position : token.map[0]])
        position = token.map[1]
        info = token.info.strip()
        yield (info if " " in info else ""), True  # More than one word is a log that begins right after the mark.
        if info.lower() not in _SOURCE_LANGUAGES:
            yield from ((line, True) for line in token.content.split("\n"))
    yield from _unfenced_lines(lines[position:])


def _unquoted(markdown: str, others_lines: Collection[str]) -> Iterator[str]:
    """Yields the lines without their quotation marks, leaving out those quoted from somebody else."""
    for raw in markdown.split("\n"):
        line = _QUOTE.sub("", raw, count=1)
        if line == raw or line.strip() not in others_lines or line.lstrip().startswith(("```", "~~~")):
            yield line


def _unfenced_lines(lines: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Yields each line without its HTML tags and escapes, and whether it is indented or stands within `<pre>`."""
    in_pre = False
    for line in lines:
        in_pre = in_pre or "<pre" in line
        is_code = in_pre or line.startswith(("    ", "\t"))
        in_pre = in_pre and "</pre>" not in line
        text = _TAG.sub("", re.sub(r"</?pre\b[^<>]{0,100}>", "", line))
        yield from ((part, is_code) for part in _BREAK.split(text if is_code else _ESCAPED.sub(r"\1", text)))


def _may_open_a_log(line: str) -> bool:
    """Returns whether the line could be a log's first. A person's introduction has a capital, or ends in a colon."""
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
        mark is not None
        and "`" not in lead[: mark.start()]
        and not (_PERSONAL.search(lead) or _HYPOTHETICAL.search(lead))
    )


def _in_prose(line: str) -> Iterator[str]:
    """Yields the output within a sentence: an exception with its message, or a log that follows a colon."""
    start = message_start(line)
    colons = (colon.end() for colon in islice(re.finditer(": ", line[:start]), 3))
    start = next((end for end in colons if _is_printed(line[end:])), start)
    whole = line.strip()
    if start is not None and not _is_denied(line[:start]):
        if line.startswith(tuple(_CLOSERS), start):
            start += 1
        closer = _CLOSERS.get(line[start - 1 : start])
        end = line.rfind(closer, start) if closer and "Traceback" not in line else -1
        yield line[start:end] if end > 0 else line[start:]
    elif len(whole) > 2 and whole[0] == whole[-1] == "`" and "`" not in whole.strip("`"):
        yield whole.strip("`")


def _reported(line: str) -> Iterator[str]:
    """Yields the messages in quotation marks that the writer says they got."""
    for match in _REPORTED.finditer(line[:5000]):
        if not _is_denied(line[: match.start(match.lastgroup or 0)]):
            yield match[match.lastgroup or 0]


def _is_denied(lead: str) -> bool:
    """Returns whether the words before an error say that the writer does not get it, or only might."""
    return bool(_HYPOTHETICAL.search(re.split(r"[.!?] (?=[A-Z])", lead[-_LEAD_CHARACTERS:])[-1]))
