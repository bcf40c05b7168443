"""What a holdout's estimate is the effect of: all that other experiments kept from it."""

from collections.abc import Iterator
from datetime import UTC, datetime

from abnet.analysis.results import Check
from abnet.experiment.holdouts import followers
from abnet.experiment.phases import PhaseWindow, moment_text
from abnet.experiment.record import ExperimentRecord
from abnet.experiment.timeline import AS_DRAWN, State, Timeline
from abnet.store.store import Store


def holdout_notes(store: Store, experiment: ExperimentRecord, window: PhaseWindow) -> Iterator[str]:
    if experiment.holdout:
        yield f"Users in the holdout {experiment.holdout!r} have no arm, and are left out."
    if experiment.is_holdout:
        end = window.end or datetime.now(UTC)
        listed = "; ".join(_fate(each, end) for each in _timelines(store, experiment, end))
        yield (
            "This is a holdout. The estimate is the combined effect of what was kept from its "
            f"control: {listed or 'nothing yet'}. Stopping or launching the holdout gives its "
            "users all of that. To take a feature back, stop its own experiment."
        )


def steady_readout(
    store: Store, experiment: ExperimentRecord, window: PhaseWindow
) -> Iterator[Check]:
    """Whether the window is of the launches alone, each in full."""
    if not experiment.is_holdout:
        return
    end = window.end or datetime.now(UTC)
    timelines = _timelines(store, experiment, end)
    split = [each for each in timelines if each.state_at(_just_before(end)) in AS_DRAWN]
    changes = [
        period.valid_from
        for each in timelines
        for period in each.periods
        if period.valid_from and (window.start or period.valid_from) < period.valid_from < end
    ]
    sentences = []
    if split:
        names = ", ".join(repr(each.experiment.name) for each in split)
        sentences.append(f"The estimate includes part of {names}, which only some users had.")
    if changes:
        sentences.append(
            "It is an average over days on which different features were served. For the full "
            f"effect of the launches, set `analysis.since` to {moment_text(max(changes))} or later."
        )
    passed = "The same launches were served throughout the window, and no experiment beside them."
    yield Check("holdout", "warn" if sentences else "pass", " ".join(sentences) or passed)


def _timelines(store: Store, holdout: ExperimentRecord, end: datetime) -> list[Timeline]:
    """Of the experiments that had begun."""
    timelines = map(Timeline, followers(store, holdout.name))
    return [
        each
        for each in timelines
        if each.experiment.phases[0].enrolled_at < end
        and each.state_at(_just_before(end)) != State.SCHEDULED
    ]


def _fate(timeline: Timeline, end: datetime) -> str:
    name, state = timeline.experiment.name, timeline.state_at(_just_before(end))
    if state != State.LAUNCHED:
        return f"{name}, {state}"
    launch = [each for each in timeline.experiment.transitions if each.arm and each.at < end][-1]
    return f"{name}, launched as {launch.arm} on {launch.at:%Y-%m-%d}"


def _just_before(moment: datetime) -> datetime:
    """What happens at a window's end is not in it."""
    return moment - datetime.resolution
