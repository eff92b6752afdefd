"""`ddp-watch signatures`: look at the rules, and test your own."""

import difflib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
from msgspec.structs import asdict

from ddp_watch.cli.common import explaining_rule_errors
from ddp_watch.render_diagnosis import printable
from ddp_watch.rule_cases import read_cases
from ddp_watch.settings import load_settings
from ddp_watch.signatures.causes import CAUSES
from ddp_watch.signatures.loader import load_rules
from ddp_watch.signatures.records import Advice, Rule, RuleSet

_LISTED_FIELDS = ("id", "cause", "role", "confidence", "summary")


def _rules_in_force() -> RuleSet:
    with explaining_rule_errors():
        return load_rules(load_settings().rules)


@click.group(no_args_is_help=False)
def signatures() -> None:
    """List, show and test the rules that name a failure's cause.

    \b
      ddp-watch signatures show port-in-use
    """


@signatures.command("list")
@click.option("--cause", type=click.Choice(list(CAUSES)), metavar="CAUSE", help="Only the rules of this cause.")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON per rule.")
def list_rules(cause: str | None, as_json: bool) -> None:
    """List the built-in rules and your own."""
    rules = sorted((r for r in _rules_in_force().rules if cause in (None, r.cause)), key=lambda r: (r.cause, r.id))
    width = max((len(rule.id) for rule in rules), default=0)
    for rule in rules:
        if as_json:
            click.echo(json.dumps({name: getattr(rule, name) for name in _LISTED_FIELDS}))
        else:
            click.echo(printable(f"{rule.cause:21} {rule.id:{width}}  {rule.summary}"))


@signatures.command()
@click.argument("name", metavar="RULE|CAUSE")
def show(name: str) -> None:
    """Show a rule in full, or a cause with its rules."""
    rule_set = _rules_in_force()
    rules = {rule.id: rule for rule in rule_set.rules}
    if name in rules:
        lines = [*_rule_lines(rules[name]), *_advice_lines(rule_set.advice.get(rules[name].cause, ()))]
    elif name in CAUSES:
        cause = CAUSES[name]
        lines = [("cause", name), ("meaning", cause.meaning), ("response", cause.response), ("advice", cause.advice)]
        lines += [("rule", rule.id) for rule in rules.values() if rule.cause == name]
    else:
        close = difflib.get_close_matches(name, [*rules, *CAUSES], 1)
        hint = f"did you mean {close[0]}?" if close else "see `ddp-watch signatures list`"
        raise click.UsageError(f"no rule or cause is named {printable(name)}; {hint}")
    for label, text in lines:
        click.echo(printable(f"{label + ':':12}{text}"))


def _rule_lines(rule: Rule) -> Iterator[tuple[str, str]]:
    for name, value in asdict(rule).items():
        if name in ("advice", "values"):
            continue
        if isinstance(value, tuple):
            yield from ((name, " ".join(item.split())) for item in value)
        elif value:
            yield name, " ".join(value.split())
    for name, constant in rule.values.items():
        yield "value", f"{name} = {constant}"
    yield from _advice_lines(rule.advice)


def _advice_lines(entries: Sequence[Advice]) -> Iterator[tuple[str, str]]:
    for entry in entries:
        when = "".join(f"[{name}: {condition}] " for name, condition in entry.when.items())
        commands = [
            *(f"unset {name}" for name in entry.unset),
            *(f"{name}={value}" for name, value in entry.env.items()),
            *(f"remove {unwanted} from {name}" for name, unwanted in entry.remove.items()),
        ]
        applied = f" (applied as {entry.risk})" if entry.risk else ""
        yield "advice", when + entry.text + (f": {'; '.join(commands)}" if commands else "") + applied


@signatures.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path), metavar="[PATH]...")
def test(paths: tuple[Path, ...]) -> int:
    """Check your rule folders, and run the [[case]] tables in them and in each PATH.

    Exits 1 when a case gets another diagnosis than it expects, or a rule of yours has no case.
    """
    folders = load_settings().rules
    if not folders and not paths:
        raise click.UsageError("nothing to test; name a folder of rules in DDP_WATCH_RULES or ddp-watch.toml")
    rules = {rule.id: rule for rule in _rules_in_force().rules}
    with explaining_rule_errors():
        cases = [case for path in dict.fromkeys(p.resolve() for p in (*folders, *paths)) for case in read_cases(path)]
    built_in = load_rules().rules
    unexercised = {rule.id for rule in rules.values() if rule not in built_in}
    failures = 0
    for case in cases:
        diagnosis = case.diagnose(rule_folders=folders)
        unexercised -= {diagnosis.signature, *case.harmless}
        if mismatches := list(case.mismatches(diagnosis, folders)):
            failures += 1
            click.echo(printable(f"FAIL {case.name}: {'; '.join(mismatches)}"))
    for rule_id in sorted(unexercised):
        click.echo(f"FAIL {rule_id}: no case exercises this rule")
    click.echo(f"{len(cases) - failures} of {len(cases)} cases pass")
    return int(bool(failures or unexercised or not cases))
