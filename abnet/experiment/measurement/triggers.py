"""An exposure log: analyzing only the users who met the feature, or would have in control.

That is sound only if the arms, a user's own or their friends', had no say in who met it. So
meeting it is first analyzed as an outcome. If it moved, the analysis covers everyone.
"""

from dataclasses import dataclass, field
from functools import partial

import pandas as pd

from abnet.analysis.health.exposure_log import judge_exposure_log
from abnet.analysis.options import AnalysisOptions
from abnet.analysis.results import Check
from abnet.analysis.solution import AnalysisRequest
from abnet.experiment.backend import Cohort
from abnet.experiment.measurement.loads import check_loads
from abnet.experiment.measurement.subjects import Subjects
from abnet.experiment.phases import PhaseWindow
from abnet.sources.outcomes import Outcomes
from abnet.sources.queries import OutcomeReader
from abnet.spec.experiment import Spec

NO_REDRAWS = AnalysisRequest(AnalysisOptions(permutations=0))


@dataclass(frozen=True)
class Triggered:
    logs: dict[int, Outcomes | None]
    """For each phase that can be used, whose users are analyzed; None for everyone."""
    checks: list[Check] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    rows: pd.DataFrame | None = None
    """What became of the log's rows."""

    @property
    def population(self) -> str | None:
        return "those who met the feature" if any(self.logs.values()) else None

    @property
    def is_timed(self) -> bool:
        """Whether more days bring more users into the analysis."""
        return any(log and log.spans for log in self.logs.values())


@dataclass(frozen=True)
class _Verdict:
    """On one phase's log."""

    log: Outcomes
    rows: pd.DataFrame
    doubt: str | None
    user_ids: tuple[str, ...] = ()
    met: int = 0
    users: int = 0

    def warning(self, consequence: str) -> Check:
        return Check("exposure_log", "warn", f"{consequence} {self.doubt}", self.user_ids)


def triggered_by_phase(
    spec: Spec, reader: OutcomeReader, subjects: Subjects, window: PhaseWindow, *, needs_last: bool
) -> Triggered:
    """Whether to use the log. Phases must agree on whom they cover, so the one with the most data
    decides, or with `needs_last` the last. Another whose log is in doubt is then left out."""
    phases = {each.phase: each for each in window.split()}
    no_logs: dict[int, Outcomes | None] = dict.fromkeys(phases)
    if not (source := spec.exposures):
        return Triggered(no_logs)
    cohorts = {number: subjects.cohort_in(number) for number in phases}

    def judge(number: int) -> _Verdict:
        phase = phases[number]
        return _judge(cohorts[number], reader.read_log(source, phase.bounds, phase.gaps), phase)

    deciding = window.phase
    if window.earlier and not needs_last:
        deciding = max(phases, key=lambda k: int(cohorts[k].sizes.sum()) * phases[k].length)
    if (main := judge(deciding)).doubt:
        check = main.warning("The exposure log is not used, and the estimate covers everyone.")
        return Triggered(no_logs, [check], rows=main.rows)
    verdicts = {number: main if number == deciding else judge(number) for number in phases}
    checks = [
        each.warning(f"Phase {number} is left out, as its exposure log cannot be used.")
        for number, each in verdicts.items()
        if each.doubt
    ]
    note = (
        f"The estimate is among the {main.met:,} users ({main.met / main.users:.1%}) who met the "
        f"feature{f' in phase {deciding}' * bool(window.earlier)}. It leaves out any effect that "
        "reached the others through their friends."
    )
    return Triggered(
        {number: each.log for number, each in verdicts.items() if not each.doubt},
        checks or [Check("exposure_log", "pass", "The arms did not change who met the feature.")],
        [note],
        main.rows,
    )


def _judge(cohort: Cohort, log: Outcomes, window: PhaseWindow) -> _Verdict:
    account = cohort.accounts(log)[0]
    # A user who is logged twice has still met the feature.
    loaded = [check for check in check_loads(log.spans, window) if check.name == "late_events"]
    for check in (*loaded, account.check):
        if check.status == "fail":
            return _Verdict(log, account.rows, check.message, check.user_ids)
    doubt, users, met = judge_exposure_log(
        partial(cohort.ask, log), lambda: cohort.solve(log, NO_REDRAWS).results()
    )
    return _Verdict(log, account.rows, doubt, met=int(met.sum()), users=int(users.sum()))
