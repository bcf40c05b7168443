"""The stretch of time that an analysis covers: one phase, up to a look."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from math import ceil

from abnet.analysis.options import Look
from abnet.errors import DataError, SpecError
from abnet.jobs.spec import Spec
from abnet.jobs.state.experiment import Phase

DAY = timedelta(days=1)


@dataclass(frozen=True)
class Period:
    phase: int
    phases: int
    start: datetime | None
    end: datetime | None
    """Events count from `start` up to, but not at, `end`."""
    launch: datetime | None
    """When the first phase started. No pre-period reaches past it."""
    look: Look | None

    @property
    def before(self) -> tuple[datetime, datetime] | None:
        """A window of equal length that no phase has touched."""
        if self.start is None or self.end is None or self.launch is None:
            return None
        return self.launch - (self.end - self.start), self.launch

    def milestones(self, most: int = 6) -> list[datetime]:
        """Evenly spread ends of earlier days."""
        if self.start is None or self.end is None:
            return []
        days = ceil((self.end - self.start) / DAY)
        step = ceil(days / (most + 1))
        return [self.start + day * DAY for day in range(step, days, step)]


def period_of(
    spec: Spec, phases: Sequence[Phase], phase: int | None, as_of: datetime | None
) -> Period:
    """A phase, by default the last to have begun. `phases` is empty if abnet did not assign."""
    now = as_of or datetime.now(UTC)
    starts = phase_starts(spec, phases, now)
    if phase is None:
        begun = [start is None or start < min(now, spec.ends or now) for start in starts]
        phase = max(sum(begun), 1)
    if not 1 <= phase <= len(starts):
        raise SpecError(f"There is no phase {phase}: `abnet assign` has enrolled {len(starts)}.")
    start = starts[phase - 1]
    # A step that is due but was never enrolled does not end the phase before it.
    ahead = [step.starts for step in spec.design.ramp if step.starts >= now]
    end = min(filter(None, [*starts[phase:], *ahead, spec.ends]), default=None)
    if start is not None and start >= min(now, end or now):
        raise DataError(
            f"Phase {phase} starts at {moment_text(start)}, so it has no outcomes as of "
            f"{moment_text(min(now, end or now))}. Check `starts`, `ends` and --as-of."
        )
    if start is None or not (spec.starts or spec.ends or spec.design.ramp):
        return Period(
            phase,
            len(starts),
            start,
            min(filter(None, [end, as_of]), default=None),
            starts[0],
            None,
        )
    if as_of is None and now - start >= DAY and (end is None or now < end):
        # Whole days only: the day's events are seldom all in, and a rerun is then no new look.
        now = start + (now - start) // DAY * DAY
    stop = min(now, end or now)
    days = ceil((end - start) / DAY) if end else None
    day = ceil((stop - start) / DAY)
    if days and stop != end and day == days:
        days += 1  # The last day has begun, but this is not yet the final look.
    return Period(phase, len(starts), start, stop, starts[0], Look(day=day, days=days))


def phase_starts(spec: Spec, phases: Sequence[Phase], now: datetime) -> list[datetime | None]:
    """Dates follow the spec, as correcting one moves nobody. With none, enrolment is the start."""
    if not phases:
        return [spec.starts]
    steps = {step.traffic: step.starts for step in spec.design.ramp}
    later = [steps.get(phase.traffic, phase.starts) for phase in phases[1:]]
    enrolled = phases[0].enrolled_at
    is_first = all(enrolled < moment for moment in filter(None, [*later, spec.ends, now]))
    return [spec.starts or phases[0].starts or (enrolled if is_first else None), *later]


def moment_text(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"
