"""A diagnosis as text for a terminal."""

import click

from ddp_watch.analyzer.diagnosis import Diagnosis

_COLOURS = {"none": "green", "unknown": "yellow"}


def printable(text: str) -> str:
    """The text with every control code spelled out, so that a log or a file name cannot drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def render_diagnosis(name: str, diagnosis: Diagnosis) -> str:
    """The only control codes are the colours of the first line, which `click.echo` drops off a terminal."""
    cause = click.style(diagnosis.cause, fg=_COLOURS.get(diagnosis.cause, "red"), bold=True)
    confidence = "" if diagnosis.cause == "unknown" else f" ({diagnosis.confidence} confidence)"
    body = [diagnosis.summary]
    culprit = [f"rank {diagnosis.rank}"] * (diagnosis.rank is not None) + [f"{diagnosis.host}"] * bool(diagnosis.host)
    if culprit:
        body.append(f"first:  {' on '.join(culprit)}")
    body += [f"line {evidence.line}: {evidence.text}" for evidence in diagnosis.evidence]
    body += [f"then:   {consequence}" for consequence in diagnosis.consequences]
    body += [f"fix:    {advice}" for advice in diagnosis.advice if advice not in diagnosis.harmless]
    body += [f"note:   {note}" for note in diagnosis.harmless]
    return "\n".join([f"{printable(name)}: {cause}{confidence}", *(f"  {printable(line)}" for line in body)])
