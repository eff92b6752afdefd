"""From a failed attempt to what comes next."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from ddp_watch.analyzer.diagnosis import Diagnosis

from . import safety
from .failure import behind_a_lost_bind, diagnose_attempt
from .fix import Fix, Launch, NoFix
from .fixes import PLANNERS, every_candidate, plan
from .jobs import Job
from .monitor import Monitor
from .options import Options
from .probes.facts import Agreed, Facts, gather
from .probes.job import JobFacts, describe_job, is_in_a_step_of_its_own
from .probes.ports import find_twin


@dataclass(frozen=True)
class Decision:
    """`fix` is to be applied unless there is an `objection`, which is empty where the advice says it all.

    `trained` is known where nodes have compared notes, since all must resume alike.
    """

    diagnosis: Diagnosis
    fix: Fix | None
    objection: str | None
    job: JobFacts | None = None
    candidates: tuple[Fix, ...] = ()
    taken_port: int | None = None
    trained: bool | None = None

    @property
    def approved_fix(self) -> Fix | None:
        return self.fix if self.objection is None else None

    def unless(self, objection: str | None) -> "Decision":
        return replace(self, objection=objection) if self.approved_fix and objection else self


def decide(monitor: Monitor, job: Job | None, log: Path, launch: Launch, options: Options) -> Decision:
    diagnosis = monitor.stop_diagnosis or diagnose_attempt(
        log, job, monitor.execution.exit_code, launch.command, options.rules
    )
    members = monitor.roster.members.values()
    diagnosis = behind_a_lost_bind(diagnosis, members, options.rules)
    was_seen = job is not None or monitor.roster.last_to_fail is not None
    program = None if was_seen else monitor.unhooked.remote_program
    if not (job and job.is_complete) and any(is_in_a_step_of_its_own(one, os.environ) for one in members):
        program = "srun"
    remote = safety.out_of_reach(launch.command, program)
    if remote is not None:
        # Facts about this host say nothing of the job's.
        is_fixable = diagnosis.cause in PLANNERS and diagnosis.cause != "unknown"
        return Decision(diagnosis, None, remote if is_fixable else "")
    return plan_for(diagnosis, monitor, job, launch, options)


def plan_for(
    diagnosis: Diagnosis,
    monitor: Monitor,
    job: Job | None,
    launch: Launch,
    options: Options,
    agreed: Agreed | None = None,
) -> Decision:
    try:
        env = launch.environment(os.environ)
        job_facts = describe_job(job, monitor.roster, diagnosis, launch.command, env)
        if not job_facts.is_hooked:
            job_facts = replace(job_facts, python=monitor.unhooked.python)
        facts = gather(diagnosis, job_facts, launch.command, env, agreed)
        if job_facts.is_spread and diagnosis.cause == "port-in-use":
            facts = replace(facts, holder=find_twin(launch.command, env, monitor.execution.tree))
        facts = replace(facts, graph_switches=(*options.graph_switches, *facts.graph_switches))
        diagnosis = _sharpen(diagnosis, facts)
        fix, candidates = plan(diagnosis, facts, launch), every_candidate(diagnosis, facts, launch)
    except Exception as error:  # The job's exit code matters more than our planning.
        return Decision(diagnosis, None, f"ddp-watch could not probe this host: {error!r}")
    out_of_hand = safety.objection_to_fixing(facts)
    ours = None if out_of_hand or options.no_fix or facts.job.is_spread else facts.job  # Else no trial is run either.
    port = facts.job.store_port
    if isinstance(fix, NoFix):
        return Decision(diagnosis, None, fix.reason and (out_of_hand or fix.reason), ours, (), port)
    return Decision(diagnosis, fix, out_of_hand, ours, candidates, port).unless(
        safety.lack_of_consent(fix, launch, options)
    )


def _sharpen(diagnosis: Diagnosis, facts: Facts) -> Diagnosis:
    """Adds what the host shows and the log cannot."""
    if facts.holder is not None and not facts.job.is_spread and (facts.agreed is None or facts.agreed.is_root):
        return replace(diagnosis, summary=f"Port {facts.job.store_port} is taken (by {facts.holder}).")
    name = facts.host_name
    if diagnosis.cause == "master-unreachable" and facts.job.store_host == name and name in facts.unusable_hosts:
        summary = f"The ranks meet at this host's name, {name!r}, which leads to no usable address."
        return replace(diagnosis, cause="bad-hostname", summary=summary)
    return diagnosis
