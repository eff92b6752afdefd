"""Starts a job again, unchanged, after a failure that may not recur."""

from collections.abc import Iterator

from ddp_watch.analyzer.diagnosis import Diagnosis

from ..fix import Fix, Launch
from ..probes.facts import Facts

_FIRST_DELAY, _LONGEST_DELAY = 2.0, 60.0


def try_again(diagnosis: Diagnosis, facts: Facts, launch: Launch) -> Iterator[Fix]:
    earlier = sum(fix.risk == "retry" for fix in launch.fixes)
    delay = min(_FIRST_DELAY * 2 ** min(earlier, 16), _LONGEST_DELAY)
    yield Fix(f"retry:{earlier + 1}", diagnosis.cause, "retry", f"no change, after {delay:g} s", delay=delay)
