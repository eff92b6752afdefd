"""What a watched run has to tell. This base class ignores it all."""

from ddp_watch.analyzer.diagnosis import Diagnosis

from .fix import Fix
from .report import Report, Verification


class Listener:
    def end_line(self) -> None:
        """The job's output stands in mid-line, so the next message needs a line of its own."""

    def failed(self, subject: str, diagnosis: Diagnosis) -> None:
        """`subject` is what has failed, such as "attempt 1"."""

    def relaunching(self, fix: Fix, added: tuple[str, ...]) -> None:
        """`added` are the resume arguments that the command is given as well."""

    def deferred(self, fix: Fix, script: str, has_web_ui: bool) -> None:
        """The command keeps running, and its next run of this script gets the fix."""

    def declined(self, diagnosis: Diagnosis, reason: str, fixed_form: tuple[str, ...]) -> None:
        """There is no relaunch. `fixed_form` is what to run instead, where a fix is known."""

    def verified(self, verification: Verification) -> None: ...

    def unverified(self, verification: Verification) -> None: ...

    def note(self, text: str) -> None: ...

    def finished(self, report: Report) -> None: ...
