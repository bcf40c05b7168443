"""Whether a run's date makes sense for a step that cannot be undone."""

from datetime import UTC, datetime, timedelta

from abnet.errors import SpecError
from abnet.experiment.phases import moment_text
from abnet.experiment.record import ExperimentRecord
from abnet.experiment.timeline import AHEAD
from abnet.spec.experiment import Spec

LATE = timedelta(days=2)
"""A first run that missed one night comes within this of the launch, at whatever hour it runs."""


def believable(as_of: datetime, clock: datetime | None = None) -> datetime:
    """The date to record. One far ahead is a rehearsal or a typo, and must not outlast its run."""
    clock = clock or datetime.now(UTC)
    return clock if as_of > clock + AHEAD else as_of


def refuse_early_steps(spec: Spec, stored: ExperimentRecord | None, as_of: datetime) -> None:
    now, enrolled = believable(as_of), stored.phases[-1].traffic if stored else 0
    for step in spec.design.ramp:
        if now < step.starts <= as_of and step.traffic > enrolled:
            raise SpecError(
                f"--as-of: {moment_text(as_of)} is more than a day ahead of the clock, at "
                f"{moment_text(now)}. It would raise the traffic to {step.traffic:.4g} for good, "
                f"which is not due until {moment_text(step.starts)}. Correct the date, or leave "
                "it out. To rehearse a ramp, give a copy of the spec dates in the past."
            )


def refuse_late_freeze(spec: Spec, warehouse: str, as_of: datetime) -> None:
    dates = [spec.starts, *(step.starts for step in spec.design.ramp), spec.ends]
    running = min(filter(None, dates), default=None)
    if running and as_of >= running + LATE:
        raise SpecError(
            f"By the spec, {spec.name!r} was under way at {moment_text(running)}, but as of "
            f"{moment_text(as_of)} {warehouse} has no design for it. If it was assigned before, a "
            "new design would move its users: restore the warehouse, or check `warehouse`, "
            "`schema` and `name`. If not, correct `starts`, or run once with --late-start."
        )
