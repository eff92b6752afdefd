"""Tells whether an exception points at the program, at a library that it calls, or at the machine."""

from functools import lru_cache
from typing import Literal, NamedTuple

from ddp_watch.analyzer.parsing.tracebacks import Raised
from ddp_watch.analyzer.patterns import compile_late
from ddp_watch.signatures.records import Advice

_MESSAGE_COLUMNS = 400
_FILE = compile_late(
    r"(?:FileNotFound|FileExists|Permission|IsADirectory|NotADirectory)Error|No such file or directory"
)
# The status as urllib, requests, httpx, aiohttp and botocore word it.
_STATUS = r"(?:HTTP Error |Client error '|ClientResponseError: |error occurred \()(?:{0})\b|\b(?:{0}) Client Error"
_NO_SUCH_ADDRESS = compile_late(_STATUS.format("404|410"))
_NOT_ALLOWED = compile_late(_STATUS.format("401|403"))
_MACHINE = compile_late(
    r"^[\w.]*(?:Timeout\w*|Connection\w*Error|BrokenPipeError|BlockingIOError|EOFError|OSError|IOError|gaierror"
    r"|ZMQError|BrokenProcessPool|SystemError|HTTP\w*Error|URLError|SSL\w*Error|ProxyError)\b"
    r"|\[(?:Errno|WinError) -?\d|os error \d|/\.cache/|/dev/|\.so[.:]|\bDLL\b|\bdriver\b"
    r"|(?i:timed? ?out\b|\bdied\b|unexpectedly|\bsocket\b|exit code|return code|\bcorrupt"
    r"|\bconnect(?:ion)? (?:to|refused|reset))"
)
# Their messages quote the program's own names, which can be any word.
_ABOUT_DATA = compile_late(r"(?:Key|Name|UnboundLocal|Type|Attribute|Index|Syntax)Error")
_IMPORT = compile_late(r"(?:Import|ModuleNotFound)Error|AttributeError: (?:partially initialized )?module ")
# These only carry out what the program asks, so their exceptions are about its own tensors and arguments.
_OBEDIENT = compile_late(
    r"/torch/(?:nn|autograd|optim|utils/data|_tensor|_utils|functional)\b|/(?:numpy|pandas|einops)/|_ddp_watch_hook/"
)


class Origin(NamedTuple):
    """What an exception points at, and the library that raised it, if one did."""

    kind: Literal["program", "library", "installation", "file", "address", "credentials", "machine"]
    library: str | None


def origin_of(raised: Raised) -> Origin:
    messages = [member.message[:_MESSAGE_COLUMNS] for member in raised.chain[: raised.chain.index(raised) + 1]]
    frame = raised.frames[-1] if raised.frames else None
    library = frame.package if frame and not _OBEDIENT.search(frame.path) else None
    return _origin(tuple(messages), library)


@lru_cache(maxsize=64)  # Every rank raises the same.
def _origin(messages: tuple[str, ...], library: str | None) -> Origin:
    if _FILE.search(messages[-1]) and "/.cache/" not in messages[-1]:
        return Origin("file", library)
    if _IMPORT.match(messages[-1]):
        return Origin("installation", library)
    if any(map(_NO_SUCH_ADDRESS.search, messages)):
        return Origin("address", library)
    if any(map(_NOT_ALLOWED.search, messages)):
        return Origin("credentials", library)
    if any(_MACHINE.search(message) for message in messages if not _ABOUT_DATA.match(message)):
        return Origin("machine", library)
    return Origin("library" if library else "program", library)


@lru_cache(maxsize=64)
def advice_for(origin: Origin) -> tuple[Advice, ...]:
    """Returns where to look for an exception that need not be the program's own fault."""
    library = origin.library or "the library"
    fitted = "the program" if library == "torch" else "the program and torch"
    texts = {
        "program": [],
        "library": [
            f"It was raised inside {library}, so check what the program passes to it, and that this version of "
            f"{library} fits {fitted}. If it began with an upgrade, downgrade {library} again."
        ],
        "installation": [
            "A package is missing, or is not the version that the program was written for. Compare its requirements "
            "with `python -m pip list`, in the interpreter that the job runs."
        ],
        "file": [
            "Check that the path is right, and that the job's user can reach it on {host|every node}. A relative "
            "path starts from the job's working folder."
        ],
        "address": [
            "The server has nothing at that address, so a retry does not help. Check the URL, or the name and the "
            "revision of the model, dataset or file. A private one can look missing to a job that has no token."
        ],
        "credentials": [
            "The server refused the job's credentials. Check that the token or key is set on {host|every node}, has "
            "not expired, and gives access. Check the URL or name too, since some servers answer a wrong one this way."
        ],
        "machine": [
            "This can come from a library or the machine as well as from the program. See whether it recurs, and "
            "read `dmesg -T` on {host|that node} and the other ranks' logs."
        ],
    }[origin.kind]
    if texts:
        texts.append("The last line of your own code on the way there is {own_frame}.")
    return tuple(Advice(text=text) for text in texts)
