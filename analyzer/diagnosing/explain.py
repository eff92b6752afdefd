"""Turns a log's failures into the diagnosis that people read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ddp_watch.analyzer.diagnosing.advice import advise
from ddp_watch.analyzer.diagnosing.candidates import Candidate
from ddp_watch.analyzer.diagnosing.catalog import Catalog
from ddp_watch.analyzer.diagnosing.endings import read_ending
from ddp_watch.analyzer.diagnosing.facts import JobEnvironment, network_values, validated
from ddp_watch.analyzer.diagnosing.first_to_fail import first_exit, first_to_fail, rank_of
from ddp_watch.analyzer.diagnosing.gpu_memory import Shortage, read_shortage
from ddp_watch.analyzer.diagnosing.matching import Observations
from ddp_watch.analyzer.diagnosing.origins import advice_for, origin_of
from ddp_watch.analyzer.diagnosing.quoting import clipped, evidence_for, quote
from ddp_watch.analyzer.diagnosing.root_cause import Failures
from ddp_watch.analyzer.diagnosis import Diagnosis, HarmlessNote
from ddp_watch.analyzer.parsing.exits import Exit
from ddp_watch.analyzer.patterns import compile_late
from ddp_watch.analyzer.redact import redact
from ddp_watch.signatures import causes
from ddp_watch.signatures.causes import CAUSES
from ddp_watch.signatures.templates import fill

EXCEPTION_SIGNATURE = "python.exception"
_MAX_LISTED = 8
# Ranks that raise at the same moment write the name, the colon and the message by turns.
_REPEATED_NAME = compile_late(r"^(\w{1,40}?Error)\1+(?:: )+")
_AFTER_A_CUT = (
    "If the job has ended, triage its stderr too, and ask the scheduler (`sacct -j JOB`) or the kernel (`dmesg -T`) "
    "what ended it.",
    "If it is still there but silent, `py-spy dump --pid PID` shows where each rank waits.",
)


def explain(
    failures: Failures, seen: Observations, catalog: Catalog, command: Sequence[str], remarks: str = ""
) -> Diagnosis:
    root = failures.root
    harmless = tuple(_harmless(failures))[:_MAX_LISTED]
    if root.cause == causes.NONE:
        return _without_failure(failures, seen, harmless)

    text = "\n".join(parsed.text for parsed in seen.excerpts)
    ending = first_exit(root, seen.exits)
    details = _details(root, ending, text)
    rank, host = first_to_fail(root, ending, seen, details)
    values = details | validated({"rank": str(rank), "host": host or ""})
    summary = _summary(root, values)
    if shortage := _shortage(root, seen):
        summary += f" {shortage.sentence}"
        details["shortage"] = shortage.values["shortage"]
        values |= shortage.values
    rule = root.finding.rule if root.finding else None
    diagnosis = Diagnosis(
        cause=root.cause,
        confidence="low" if root.cause == causes.UNKNOWN else root.confidence,
        summary=summary,
        signature=rule.id if rule else EXCEPTION_SIGNATURE if root.raised else None,
        evidence=evidence_for(root, ending, seen),
        rank=rank,
        host=values.get("host"),
        details={name: value for name, value in details.items() if name not in ("rank", "host")},
        consequences=tuple(_consequences(failures, seen.exits, rank))[:_MAX_LISTED],
        harmless=harmless,
    )
    elsewhere = advice_for(origin_of(root.raised)) if root.raised and root.cause == causes.USER_ERROR else ()
    if elsewhere and "location" in values:
        # The cause's advice that starts from `location` calls the exception the program's own.
        values["own_frame"] = values.pop("location")
    return advise(diagnosis, values, JobEnvironment(text, command, remarks), catalog, elsewhere)


def _without_failure(failures: Failures, seen: Observations, harmless: tuple[str, ...]) -> Diagnosis:
    ending = read_ending(seen)
    has_errors = any(not candidate.is_warning for candidate in failures.non_fatal)
    if ending.kind == "finished":
        summary = (
            "The job got past its errors, and finished." if has_errors else "Nothing failed, and the job finished."
        )
    else:
        start = "The job got past the errors in its log" if has_errors else "The log shows no failure"
        summary = f"{start}, but nothing tells whether the job finished."
        if ending.kind == "cut-off":
            summary = f"{start}, but it is cut off {ending.place}: the job is still running, hangs, or was killed."
    return Diagnosis(
        causes.NONE,
        "high" if ending.kind == "finished" and not failures.non_fatal else "medium",
        summary,
        evidence=(quote(ending.segment),) if ending.segment else (),
        advice=(*_AFTER_A_CUT, *harmless) if ending.kind == "cut-off" else harmless,
        details={"ending": ending.kind},
        harmless=harmless,
    )


def _shortage(root: Candidate, seen: Observations) -> Shortage | None:
    if root.cause != causes.GPU_OOM or not (segment := root.segment):
        return None
    for parsed in seen.excerpts:
        written = parsed.by_writer.get(segment.writer, [])
        if any(one is segment for one in written):
            return read_shortage(" ".join(one.text for one in written if one.order >= segment.order))
    return None


def _details(root: Candidate, ending: Exit | None, text: str) -> dict[str, str]:
    captures = root.finding.captures if root.finding else root.guess.values if root.guess else {}
    details = validated(network_values(text, root.cause)) | validated(captures)
    if ending:
        details["exit"] = ending.status
    if root.raised:
        details["exception"] = clipped(_REPEATED_NAME.sub(r"\1: ", root.raised.message), limit=300)
        if location := root.raised.location:
            details["location"] = location
    return {name: redact(value) for name, value in details.items()}


def _summary(root: Candidate, values: Mapping[str, str]) -> str:
    meaning = CAUSES[root.cause].meaning
    if root.guess:
        return root.guess.summary
    if root.finding:
        return fill(root.finding.rule.summary, values) or meaning
    who = f"Rank {values['rank']}" if "rank" in values else "The program"
    if "exception" in values:
        where = f" at {values['location']}" if "location" in values else ""
        name, _, message = values["exception"].partition(": ")
        unexplained = ", for a reason that the log does not show" if root.cause == causes.UNKNOWN else ""
        said = f": {message.rstrip('.')}" if message else ""
        return f"{who} raised {name.rstrip(':')}{where}{unexplained}{said}."
    if "exit" in values:
        return f"{who} ended with {_worded(values['exit'])}, and the log does not show why."
    return meaning


def _worded(status: str) -> str:
    return status if status.startswith("SIG") else f"exit code {status}"


def _consequences(failures: Failures, exits: Sequence[Exit], first_rank: int | None) -> Iterator[str]:
    listed = {first_rank, None}
    for candidate in failures.others:
        if (rank := rank_of(candidate)) not in listed and candidate.segment:
            listed.add(rank)
            yield f"Rank {rank} {_consequence(candidate, failures.root)} (line {candidate.segment.line.number})."
    for ending in exits:
        if ending.rank not in listed and ending.segment:
            listed.add(ending.rank)
            yield f"Rank {ending.rank} ended with {_worded(ending.status)} (line {ending.segment.line.number})."


def _consequence(candidate: Candidate, root: Candidate) -> str:
    if candidate.cause == root.cause:
        return "failed the same way"
    return CAUSES[candidate.cause].as_consequence or f"also failed, with an error of the kind {candidate.cause}"


def _harmless(failures: Failures) -> Iterable[str]:
    notes: dict[str, str] = {}
    for finding in failures.harmless:
        if finding.segment and finding.rule.id not in notes:
            summary = fill(finding.rule.summary, validated(finding.captures)) or "This is no fault."
            quoted = finding.segment.line.text if finding.segment.starts_line else finding.segment.text
            notes[finding.rule.id] = HarmlessNote.about(finding.segment.line.number, redact(summary), quoted)
    for candidate in failures.non_fatal:
        if candidate.segment:
            note = f"Line {candidate.segment.line.number} is an error ({candidate.cause}) that the job got past."
            if candidate.is_warning and candidate.finding:
                meaning = fill(candidate.finding.rule.summary, validated(candidate.finding.captures))
                note = f"Line {candidate.segment.line.number} is only a warning ({candidate.cause}). {meaning or ''}"
            notes.setdefault(candidate.cause, redact(note).strip())
    return notes.values()
