"""The table of a repository's commonest failures, with which a backfill ends."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.analyzer.fingerprints import fingerprint_of
from ddp_watch.bot.markdown import inline

_MAX_ROWS, _MAX_ISSUES = 15, 5


def table_of(failures: Mapping[int, Diagnosis]) -> Iterator[str]:
    """Yields the lines of a Markdown table of the issues' failures. A rule's id is what `--faq` takes."""
    groups: dict[str, list[int]] = defaultdict(list)
    for number in sorted(failures):
        groups[fingerprint_of(failures[number])].append(number)
    yield from ("The commonest failures, which a FAQ should cover:", "")
    yield from ("| Issues | Cause | Rule | In the first of them | Numbers |", "|--:|---|---|---|---|")
    for numbers in sorted(groups.values(), key=len, reverse=True)[:_MAX_ROWS]:
        first = failures[numbers[0]]
        listed = ", ".join(f"#{number}" for number in numbers[:_MAX_ISSUES]) + (
            ", ..." if numbers[_MAX_ISSUES:] else ""
        )
        summary = inline(first.summary).replace("|", "\\|")
        yield f"| {len(numbers)} | {first.cause} | {first.signature} | {summary} | {listed} |"
