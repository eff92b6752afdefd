"""Reads what an issue tells about its author, and which lines of the log they have left out."""

import re

from ddp_watch.bot.comment import Missing, Reporter
from ddp_watch.bot.languages import language_of, says
from ddp_watch.bot.models import Comment, Issue
from ddp_watch.bot.reading import Reading
from ddp_watch.bot.tried import tried_advice
from ddp_watch.bot.web_uis import find_web_ui
from ddp_watch.signatures import causes

_IMAGE = re.compile(r"(?i)!\[[^\]\n]{0,200}\]\([^)\n]{1,1000}\)|<img\b[^<>]{0,1000}>")
_IMAGE_FILE = re.compile(r"(?i)\.(?:png|jpe?g|gif|webp)$")
# An issue form writes these, in the project's language.
_OF_THE_FORM = re.compile(r"(?m)^\s*(?:#{1,6} .*|[-*] \[[xX]\] .*|_No response_)$")
_MAX_PROSE = 20_000


def reporter_of(issue: Issue, reading: Reading, repository: str, answer: Comment | None) -> Reporter:
    """`answer` is the bot's comment, if there is one yet."""
    statements = [(issue.title, False)] + [
        (text.prose[:_MAX_PROSE], answer is not None and isinstance(post, Comment) and post.id > answer.id)
        for post, text in reading.posts
    ]
    advice = reading.diagnosis.advice if reading.diagnosis else ()
    web_ui = find_web_ui(reading.remarks, repository)
    return Reporter(language_of(_own_words(issue, reading)), web_ui, tried_advice(advice, statements) if advice else ())


def is_solved(reading: Reading) -> bool:
    """Returns whether the author's last comment says that the failure has gone, and does not show it again."""
    post, text = reading.posts[-1]
    shows_it = reading.diagnosis and any(item.text in text.printed for item in reading.diagnosis.evidence)
    prose = text.prose[:_MAX_PROSE]
    return isinstance(post, Comment) and says("solved", prose) and not says("in_vain", prose) and not shows_it


def is_a_suggestion(issue: Issue, reading: Reading) -> bool:
    return says("request", issue.title) and not says("failure", issue.title) and "Traceback" not in reading.remarks


def missing_lines(issue: Issue, reading: Reading) -> Missing | None:
    """Returns what the issue has in place of the error, if it has only a picture or only the launcher's report."""
    printed = "\n".join(text.printed for _, text in reading.posts)
    if reading.closest.cause in (causes.UNKNOWN, causes.NONE) and "ChildFailedError" in reading.remarks:
        # A rank's own exception, even one that no rule explains, is what would be asked for.
        exception = reading.closest.details.get("exception", "ChildFailedError")
        is_bare = "ChildFailedError" in exception or "CalledProcessError" in exception
        return "launcher" if is_bare and "ChildFailedError" in printed + issue.title else None
    has_picture = _IMAGE.search(reading.remarks) or any(
        _IMAGE_FILE.search(upload.name) for post, _ in reading.posts for upload in post.assets
    )
    if not has_picture or reading.has_files or reading.closest.cause != causes.NONE or printed.count("\n") > 10:
        return None
    is_a_request = says("request", " ".join([issue.title, *issue.labels]))
    words = _own_words(issue, reading)
    return "screenshot" if not is_a_request and (says("failure", words) or says("help", words)) else None


def _own_words(issue: Issue, reading: Reading) -> str:
    prose = "\n".join(text.prose[:_MAX_PROSE] for _, text in reading.posts)
    return " ".join(f"{issue.title}\n{_IMAGE.sub('', _OF_THE_FORM.sub('', prose))}".split())
