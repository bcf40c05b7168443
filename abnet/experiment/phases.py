"""The stretch of time that an analysis covers: one phase or all of a ramp, up to a look."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from math import ceil

from abnet.analysis.estimand import Window
from abnet.analysis.options import Look
from abnet.errors import DataError, SpecError
from abnet.experiment.record import ExperimentRecord, Phase
from abnet.sources.times import DAY, Grid
from abnet.spec.experiment import Spec


@dataclass(frozen=True)
class PhaseWindow:
    phase: int
    """The last that the window covers."""
    phases: int
    start: datetime | None
    end: datetime | None
    """Events count from `start` up to, but not at, `end`."""
    launch: datetime | None
    """When the first phase started. No pre-period reaches past it."""
    look: Look | None
    earlier: tuple[tuple[int, datetime], ...] = ()
    """The phases before it that the window also covers, each with its end."""
    steps: tuple[datetime, ...] = ()
    """When traffic rose, if the window is of a whole ramp."""
    grids: Mapping[str, Grid | None] = field(default_factory=dict, compare=False)
    """For each timed metric of a ramp, the periods that its rows total."""
    is_superseded: bool = False
    """Whether it is of one phase, and a later one has begun."""

    def on_grids(self, grids: Mapping[str, Grid | None]) -> "PhaseWindow":
        """With its phases cut where the first timed metric's rows begin."""
        return _with_phases(replace(self, grids=grids))

    def days_counted(self, metric: str) -> float:
        """A row that totals a period counts whole, if the period begins in the window."""
        assert self.start is not None and self.end is not None
        grid = self.grids.get(metric)
        return (grid.length(self.start, self.end) if grid else self.length) / DAY

    def split(self) -> list["PhaseWindow"]:
        """A window for each phase that is covered. All have this one's look."""
        windows, start = [], self.start
        for phase, end in (*self.earlier, (self.phase, self.end)):
            windows.append(replace(self, phase=phase, start=start, end=end, earlier=()))
            start = end
        return windows

    def holds(self, window: Window) -> bool:
        """Whether a window begins in this one."""
        return bool(
            self.start and self.end and window.start and self.start <= window.start < self.end
        )

    @property
    def length(self) -> timedelta:
        assert self.start is not None and self.end is not None
        return self.end - self.start

    @property
    def bounds(self) -> Window:
        return Window(self.start, self.end)

    @property
    def before(self) -> Window | None:
        """A window of equal length that no phase has touched."""
        if self.start is None or self.end is None or self.launch is None:
            return None
        return Window(self.launch - (self.end - self.start), self.launch)

    def milestones(self, most: int = 6) -> list[Window]:
        """From the start to the ends of some earlier days, evenly spread."""
        if self.start is None or self.end is None:
            return []
        days = ceil((self.end - self.start) / DAY)
        step = ceil(days / (most + 1))
        return [Window(self.start, self.start + day * DAY) for day in range(step, days, step)]


def window_of(
    spec: Spec, experiment: ExperimentRecord | None, phase: int | None, as_of: datetime | None
) -> PhaseWindow:
    """A phase, or by default all that have begun. There is no `experiment` if it is not abnet's."""
    now = as_of or datetime.now(UTC)
    starts = phase_starts(spec, experiment.phases, now) if experiment else [spec.starts]
    is_dated = bool(spec.starts or spec.ends or spec.design.ramp)
    # Phases are weighed by their lengths, so the first needs a start and the last an end.
    is_whole = phase is None and starts[0] is not None and (is_dated or as_of is not None)
    phase = chosen_phase(spec, starts, phase, now)
    start = starts[0 if is_whole else phase - 1]
    # A `starts` that is moved later, to leave out the first days, must not make them pre-period.
    planned = experiment.plan.starts if experiment else None
    launch = min(filter(None, [starts[0], planned]), default=None)
    start = max(start, spec.analysis.since or start) if start else None
    # A step that is due but was never enrolled does not end the phase before it.
    ahead = [step.starts for step in spec.design.ramp if step.starts >= now]
    steps = [] if is_whole else [*starts[phase:], *ahead]
    end = min(filter(None, [*steps, spec.ends]), default=None)
    if start is not None and start >= min(now, end or now):
        raise DataError(
            f"Phase {phase} starts at {moment_text(start)}, so it has no outcomes as of "
            f"{moment_text(min(now, end or now))}. Check `starts`, `ends` and --as-of."
        )
    if start is None or not is_dated:
        stop, look = min(filter(None, [end, as_of]), default=None), None
    else:
        stop, look = _look_at(start, end, now, whole_days=as_of is None)
    window = PhaseWindow(phase, len(starts), start, stop, launch, look)
    if is_whole:
        return _with_phases(replace(window, steps=tuple(filter(None, starts[1:phase]))))
    return replace(window, is_superseded=phase < chosen_phase(spec, starts, None, now))


def _look_at(
    start: datetime, end: datetime | None, now: datetime, *, whole_days: bool
) -> tuple[datetime, Look]:
    """Up to when outcomes count, and which look that is."""
    if whole_days and now - start >= DAY and (end is None or now < end):
        # The day's events are seldom all in, and a rerun is then no new look.
        now = start + (now - start) // DAY * DAY
    stop = min(now, end or now)
    days = ceil((end - start) / DAY) if end else None
    day = ceil((stop - start) / DAY)
    if days and stop != end and day == days:
        days += 1  # The last day has begun, but this is not yet the final look.
    return stop, Look(day=day, days=days)


def _with_phases(window: PhaseWindow) -> PhaseWindow:
    """The window, divided among the phases that have a part of it."""
    origin, stop = window.start, window.end
    assert origin is not None and stop is not None
    begins, grid = [origin], next(iter(window.grids.values()), None)
    for step in window.steps:
        # Part of a day is not that part of its events, so a day in which traffic rose stays with
        # the earlier phase, whose users had their arms throughout. So does a row's period.
        if step - begins[-1] >= DAY and not (grid and grid.period >= DAY):
            step = origin + ceil((step - origin) / DAY) * DAY
        if grid:
            step = grid.next_start(step) if grid.length(begins[-1], step) else begins[-1]
        begins.append(min(max(step, begins[-1]), stop))
    spans = enumerate(pairwise([*begins, stop]), 1)
    *earlier, (last, _) = ((phase, end) for phase, (start, end) in spans if start < end)
    return replace(window, phase=last, earlier=tuple(earlier))


def phase_starts(spec: Spec, phases: Sequence[Phase], now: datetime) -> list[datetime | None]:
    """Dates follow the spec, as correcting one moves nobody. With none, enrolment is the start."""
    steps = {step.traffic: step.starts for step in spec.design.ramp}
    later = [
        steps.get(phase.traffic, min(phase.starts or phase.enrolled_at, phase.enrolled_at))
        for phase in phases[1:]
    ]
    enrolled = phases[0].enrolled_at
    is_first = all(enrolled < moment for moment in [*later, spec.ends or now, now])
    first = spec.starts or phases[0].starts or (enrolled if is_first else None)
    # Traffic that was raised before the launch starts with it, wherever the launch is moved to.
    return [first, *(max(start, first or start) for start in later)]


def has_begun(spec: Spec, start: datetime | None, now: datetime) -> bool:
    return start is None or start < min(now, spec.ends or now)


def chosen_phase(
    spec: Spec, starts: Sequence[datetime | None], phase: int | None, now: datetime
) -> int:
    """The phase that was asked for, or else the last to have begun, or else the first."""
    if phase is None:
        return max(sum(has_begun(spec, start, now) for start in starts), 1)
    require_phase(phase, len(starts))
    return phase


def require_phase(phase: int, enrolled: int) -> None:
    if not 1 <= phase <= enrolled:
        raise SpecError(f"There is no phase {phase}: `abnet assign` has enrolled {enrolled}.")


def moment_text(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def cut_for(spec: Spec, as_of: datetime) -> datetime:
    """Edges made from this moment on are not part of the design: the treatment may make them."""
    return min(as_of, spec.starts or as_of)
