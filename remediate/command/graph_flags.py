"""Recognises a CUDA graph switch among a script's options, and works out the arguments that turn it off."""

import re

from .script import Option

_NEGATION = r"(?:no|not|dont|disable|without|skip)"
_VERB = r"(?:use|enable|with|capture)?"
_OFF_WORDS = ("none", "off", "false", "no", "disable", "disabled", "eager", "0")


def _turns_on(flag: str, option: Option) -> bool | None:
    """Whether the flag's name asks for graphs or refuses them; None where it is about something else."""
    name = re.sub(r"[^a-z]", "", flag.lower())
    # A bare "graph" or "eager" can mean many things, so the help must settle it.
    is_explained = re.search(r"(?i)cuda[ _-]?graph", option.help) is not None
    graphs = r"(?:cuda)?graphs?" if is_explained else r"cudagraphs?"
    eager = r"(?:enforce|force|use)?eager(?:mode)?" if is_explained else "enforceeager"
    match = re.fullmatch(rf"({_NEGATION})?(?:{_VERB}{graphs}(?:capture|mode|impl)?|({eager}))", name)
    return None if match is None else bool(match[1]) == bool(match[2])


def turn_off(option: Option, arguments: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """The arguments to keep, and those to add."""
    meanings = {flag: meaning for flag in option.flags if (meaning := _turns_on(flag, option)) is not None}
    if not meanings:
        return None
    is_switch = option.action in ("store_true", "store_false", "store_const", "pair")
    rest = _without(option, arguments, takes_value=not is_switch)
    flag, turns_on = min(meanings.items(), key=lambda item: item[1])
    if is_switch:
        # `--cuda-graph` with store_false turns them off, whatever its name suggests.
        added = (flag,) if not turns_on or option.action == "store_false" else ()
        if not added and option.default:
            return None
    elif (value := _value(option, not turns_on)) is not None:
        added = (f"{flag}={value}",)
    else:
        return None
    return None if sorted((*rest, *added)) == sorted(arguments) else (rest, added)


def _without(option: Option, arguments: tuple[str, ...], *, takes_value: bool) -> tuple[str, ...]:
    return tuple(
        argument
        for before, argument in zip(("", *arguments), arguments, strict=False)
        if argument.partition("=")[0] not in option.flags
        and not (takes_value and before in option.flags and not argument.startswith("--"))
    )


def _value(option: Option, truth: bool) -> str | None:
    if option.choices:
        wanted = ("true", "on", "yes", "1") if truth else _OFF_WORDS
        return next((str(choice) for choice in option.choices if str(choice).lower() in wanted), None)
    if option.type == "int":
        return str(int(truth))
    if option.type == "bool":
        return "True" if truth else ""  # bool("False") is true.
    # A plain string would be true whatever it says, unless the script already compares it with one.
    is_parsed = option.type not in ("", "str") or str(option.default) == option.default in ("True", "False")
    return str(truth) if is_parsed else None
