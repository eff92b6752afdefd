"""The analyzer's entry points, which take the bytes of a log and return a diagnosis."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from ddp_watch.analyzer.diagnosing.advice import advise
from ddp_watch.analyzer.diagnosing.catalog import load_catalog
from ddp_watch.analyzer.diagnosing.explain import explain
from ddp_watch.analyzer.diagnosing.facts import JobEnvironment, validated
from ddp_watch.analyzer.diagnosing.healthy import is_harmless, telling_lines
from ddp_watch.analyzer.diagnosing.matching import Observations, observe, observe_parsed
from ddp_watch.analyzer.diagnosing.root_cause import find_root_cause
from ddp_watch.analyzer.diagnosing.runs import between, find_last_run, with_earlier_runs
from ddp_watch.analyzer.diagnosis import Diagnosis
from ddp_watch.analyzer.parsing.parsed_excerpt import ParsedExcerpt
from ddp_watch.analyzer.reading.decoding import Transcoder
from ddp_watch.analyzer.reading.excerpts import Excerpt, ExcerptCollector
from ddp_watch.analyzer.reading.unpacking import read_log
from ddp_watch.analyzer.stages import Stages, run_alone
from ddp_watch.signatures import causes


class Analyzer:
    """Diagnoses one log, fed in chunks of any size, in bounded memory. Raises `RuleError` for a bad rule file."""

    def __init__(self, rule_folders: Sequence[Path] = ()) -> None:
        self._catalog = load_catalog(tuple(rule_folders))
        self._transcoder = Transcoder()
        self._collector = ExcerptCollector(self._catalog.finder)

    def feed(self, chunk: bytes) -> None:
        self._collector.feed(self._transcoder.convert(chunk))

    def finish(
        self, *, exit_code: int | None = None, command: Sequence[str] = (), remarks: str = "", is_growing: bool = False
    ) -> Diagnosis:
        """Returns the diagnosis of what was fed so far; feeding may go on afterwards.

        A non-zero `exit_code` (negative for a signal) says that the job failed, so the cause is never `none`. Zero
        proves nothing. `command` tells the launcher that the advice is worded for. So can `remarks`, which a person
        wrote beside the log, and which are never evidence. Nothing is concluded from the end of a log that
        `is_growing`, or from that of a job that exited with 0.
        """
        return run_alone(self._finishing(exit_code, command, remarks, is_growing))

    def _finishing(
        self, exit_code: int | None, command: Sequence[str], remarks: str, is_growing: bool
    ) -> Stages[Diagnosis]:
        def observing(part: Sequence[Excerpt]) -> Stages[Observations]:
            yield
            parsed = [ParsedExcerpt(excerpt) for excerpt in part]
            yield
            return observe_parsed(parsed, self._catalog, exit_code)

        def diagnosing(seen: Observations) -> Stages[Diagnosis]:
            yield
            failures = find_root_cause(seen, is_growing=is_growing)
            yield
            return explain(failures, seen, self._catalog, command, remarks)

        def diagnose_part(part: Sequence[Excerpt]) -> Diagnosis:
            return run_alone(diagnosing(observe(part, self._catalog, None)))

        kept = self._collector.kept(self._transcoder.held_back())
        excerpts, is_saved = kept.excerpts, exit_code is None and not is_growing
        yield
        if is_saved and (lines := telling_lines(kept, self._catalog.finder)):
            seen = yield from observing(lines)
            if is_harmless(seen) and (diagnosis := (yield from diagnosing(seen))).cause == causes.NONE:
                return diagnosis
        seen = yield from observing(excerpts)
        # Whoever knows the exit code or follows the log has seen where the run began.
        if is_saved and (last := find_last_run(excerpts, seen, diagnose_part)):
            return with_earlier_runs(last, excerpts, diagnose_part)
        return (yield from diagnosing(seen))

    def last_run(self, before: int | None = None) -> tuple[list[Excerpt], int, Diagnosis]:
        """Returns the excerpts, first line and diagnosis of the last run, or of the last one before a line."""

        def diagnose(part: Sequence[Excerpt]) -> Diagnosis:
            seen = observe(part, self._catalog, None)
            return explain(find_root_cause(seen), seen, self._catalog, ())

        excerpts = between(self.excerpts(), 1, before)
        if last := find_last_run(excerpts, observe(excerpts, self._catalog, None), diagnose):
            return between(excerpts, last.starts[-1]), last.starts[-1], last.diagnosis
        return excerpts, 1, diagnose(excerpts)

    def harmless_rule_ids(self) -> set[str]:
        """Returns the ids of the harmless rules that match what was fed so far."""
        findings = observe(self.excerpts(), self._catalog, None).findings
        return {finding.rule.id for finding in findings if finding.rule.role == "harmless"}

    def excerpts(self) -> list[Excerpt]:
        """Returns what is kept of the log so far: its start, its end, and what surrounds its anchors."""
        return self._collector.excerpts(self._transcoder.held_back())


def finish_in_stages(analyzer: Analyzer) -> Stages[Diagnosis]:
    """Does what `finish` does for a saved log."""
    return analyzer._finishing(None, (), "", is_growing=False)


def with_advice(diagnosis: Diagnosis, command: Sequence[str], rule_folders: Sequence[Path] = ()) -> Diagnosis:
    """Gives a diagnosis that was made without a log the advice and the cures of its rule and its cause."""
    catalog = load_catalog(tuple(rule_folders))
    return advise(diagnosis, validated(diagnosis.details), JobEnvironment("", command), catalog)


def diagnose_stream(source: BinaryIO, name: str, rule_folders: Sequence[Path] = ()) -> Diagnosis:
    """Reads a log, plain or compressed, to its end. Raises `UnreadableLogError` for binary or damaged data."""
    analyzer = Analyzer(rule_folders)
    for chunk in read_log(source, name):
        analyzer.feed(chunk)
    return analyzer.finish()


def diagnose_file(path: Path, rule_folders: Sequence[Path] = ()) -> Diagnosis:
    with open(path, "rb") as source:
        return diagnose_stream(source, str(path), rule_folders)


def diagnose_bytes(data: bytes, rule_folders: Sequence[Path] = ()) -> Diagnosis:
    return diagnose_stream(io.BytesIO(data), "the input", rule_folders)
