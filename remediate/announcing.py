"""Says, once each, what is newly known of a job that has not failed."""

from dataclasses import replace

from .attempts import OpenAttempt
from .jobs import Job
from .monitor import Monitor
from .options import Options
from .probes.gpus import ask_driver
from .report import Verification
from .scrutiny import scrutinise
from .verify import verify


def announce(attempt: OpenAttempt, monitor: Monitor, job: Job | None, options: Options) -> Verification:
    verification = verify(job, attempt.point)
    is_news = verification.status == "verified" and not attempt.is_announced
    if is_news:
        attempt.is_announced, attempt.driver = True, ask_driver()
        monitor.speak().verified(verification)
    verification = scrutinise(verification, job, attempt.launch, attempt.driver)
    if verification.status != "verified":
        faults = (f"the hook failed in {fault}" for fault in monitor.roster.hook_errors[:1])
        verification = replace(verification, evidence=(*verification.evidence, *faults))
    warnings = [*verification.warnings]
    if is_news and lacks_gpu(verification, options) and monitor.execution.exit_code is None:
        warnings.append("--require-gpu is set, so this run will end as failed")
    for warning in warnings:
        if warning not in attempt.warned:
            attempt.warned.add(warning)
            monitor.speak().note(f"warning: {warning}")
    return verification


def lacks_gpu(verification: Verification, options: Options) -> bool:
    return options.require_gpu and (verification.status, verification.device) != ("verified", "gpu")
