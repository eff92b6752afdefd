"""Recognises a program that its users start on Windows by a double click on a batch file."""

import re
from itertools import chain
from typing import NamedTuple

from ddp_watch.bot.languages import languages

# By a name in the log's paths or in the repository's. GPT-SoVITS comes before RVC, whose author's name it shares.
_BATCH_FILES = {
    r"GPT.?SoVITS": "go-webui.bat",
    r"Applio": "run-applio.bat",
    r"(?<![a-z])RVC|Retrieval-based-Voice": "go-web.bat",
    r"kohya_ss": "gui.bat",
    r"stable-diffusion-webui": "webui-user.bat",
    r"text-generation-webui": "start_windows.bat",
    r"ComfyUI_windows_portable": "run_nvidia_gpu.bat",
}
_NAMED = re.compile(r"(?i)(?<![a-z0-9_.-])[a-z0-9][a-z0-9_.-]{0,60}\.bat(?![a-z0-9])")
# Only quotes show where a name with spaces begins.
_QUOTED = re.compile(r"""["`\u201c\u300c](?!call |start |run )(\w[\w .()-]{0,60}\.(?i:bat))["`\u201d\u300d]""")
_STARTS_NOTHING = re.compile(r"(?i)activate|install|setup|update|conda|vcvars|vsdevcmd|build|ddp-watch")
_WINDOWS = re.compile(r"\b[A-Z]:\\|WinError|(?i:\bwin(?:dows|1[01])\b)", re.ASCII)
_OWN_PYTHON = re.compile(r"(?i)(?<![\w.-])(runtime|python_embedd?ed|v?env)\\(?:lib\\|python\.exe)")
_SET = re.compile(r'set "\w+=[^"]*"')
_SET_IN_POWERSHELL = re.compile(r"\$env:(\w+) = (?:'([^'\"]*)'|\$null)")


class WebUi(NamedTuple):
    """`python` is the interpreter that comes with it, if one does."""

    batch_file: str
    python: str | None


def find_web_ui(text: str, repository: str) -> WebUi | None:
    """Returns the web UI that an issue is about. The file that the reporter names is preferred to the usual one."""
    started = (name for one in languages().values() for name in re.findall(one.words["started_file"], text))
    named = (name for name in chain(started, _NAMED.findall(text)) if not _STARTS_NOTHING.search(name))
    file = next(named, None)
    if file is not None:
        file = next((name for name in _QUOTED.findall(text) if name.endswith(f" {file}")), file)
    if file is None and _WINDOWS.search(text) and 'File "/' not in text:
        known = (
            name for where in (repository, text) for key, name in _BATCH_FILES.items() if re.search(f"(?i){key}", where)
        )
        file = next(known, None)
    own = _OWN_PYTHON.search(text)
    python = own and (r"venv\Scripts\python.exe" if own[1].lower() == "venv" else f"{own[1]}\\python.exe")
    return WebUi(file, python) if file else None


def batch_lines(command: str) -> list[str]:
    """Returns the lines that do in a batch file what a command of cmd or PowerShell does, if it only sets variables."""
    parts = re.split(r" && |; ", command)
    lines = [
        f'set "{match[1]}={match[2] or ""}"' if (match := _SET_IN_POWERSHELL.fullmatch(one)) else one for one in parts
    ]
    return lines if all(map(_SET.fullmatch, lines)) else []
