"""Pausing, resuming, stopping and launching. Each needs only the experiment's record."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from abnet.errors import SpecError, suggest
from abnet.experiment.changes import Changes
from abnet.experiment.phases import moment_text
from abnet.experiment.publishing import publish_record
from abnet.experiment.record import ExperimentRecord, Transition, load_experiment
from abnet.experiment.timeline import AHEAD, AS_DRAWN, State, Timeline
from abnet.store.store import Store
from abnet.store.tables import Command

LONGEST_REASON = 2000
CLOCK_SKEW = timedelta(minutes=5)
_WITHDRAWING = Command.PAUSE, Command.STOP
_DONE = {
    Command.PAUSE: "paused",
    Command.RESUME: "resumed",
    Command.STOP: "stopped",
    Command.LAUNCH: "launched",
}


@dataclass(frozen=True)
class Transitioned:
    experiment: str
    outcome: str
    """paused, resumed, stopped, launched or unchanged."""
    state: State
    """Once this has taken effect."""
    at: datetime
    """When it takes effect."""
    arm: str | None
    """The one that everyone gets; None while users get their own."""
    reason: str | None
    notes: list[str]


def transition(
    store: Store,
    name: str,
    command: Command,
    as_of: datetime | None,
    reason: str | None,
    arm: str | None = None,
) -> Transitioned:
    stored = load_experiment(store, name)
    asked = Transition(command=command, at=effective_date(command, as_of, reason), arm=arm)
    _refuse_unfit(stored, asked)
    experiment, outcome = stored, "unchanged"
    if added := _to_add(stored, asked, is_dated=as_of is not None):
        experiment = stored.model_copy(update={"transitions": (*stored.transitions, added)})
        asked, outcome, changes = added, _DONE[command], Changes(details={"reason": reason})
        summary = f"{outcome} {arm}" if arm else outcome
        publish_record(store, command, experiment, summary, changes, added.at)
    else:
        store.migrate()  # Whoever is told what is served must find it in `abnet_serving`.
    timeline = Timeline(experiment)
    now = max([datetime.now(UTC), *(each.at for each in experiment.transitions)])
    state = timeline.state_at(now)
    everyones = timeline.launched_at(now) if state == State.LAUNCHED else experiment.control
    served = None if state in AS_DRAWN else everyones
    return Transitioned(name, outcome, state, asked.at, served, reason, [*_notes(timeline, now)])


def effective_date(command: Command, as_of: datetime | None, reason: str | None) -> datetime:
    """None of these commands can be set for later, so that what one reports is so. A scheduler's
    date may be ahead of the clock: that must not delay a stop, nor bring a launch forward."""
    clock = datetime.now(UTC)
    if reason and len(reason) > LONGEST_REASON:
        raise SpecError(f"--reason: at most {LONGEST_REASON:,} characters, not {len(reason):,}.")
    if as_of and as_of > clock + (AHEAD if command in _WITHDRAWING else CLOCK_SKEW):
        raise SpecError(
            f"--as-of: {moment_text(as_of)} is ahead of the clock, at {moment_text(clock)}, and "
            f"`{command}` cannot be set for later. Nothing was changed. Leave it out to act now."
        )
    return min(as_of or clock, clock)


def _to_add(
    experiment: ExperimentRecord, asked: Transition, *, is_dated: bool
) -> Transition | None:
    """None if it would change nothing. History only grows, so one that is dated before the last
    transition follows that, unless it might then undo a pause that its sender never saw."""
    timeline, history = Timeline(experiment), experiment.transitions
    last, withdraws = history[-1] if history else asked, asked.command in _WITHDRAWING
    at = max(asked.at, last.at)
    is_so_already = {
        Command.PAUSE: timeline.is_paused or timeline.is_stopped,
        Command.STOP: timeline.is_stopped,
        Command.RESUME: not timeline.is_paused,
        Command.LAUNCH: not timeline.is_paused and timeline.launched_at(at) == asked.arm,
    }
    is_retry = asked in history and (last.at > asked.at or not withdraws)
    if is_retry or is_so_already[asked.command]:
        return None
    if is_dated and asked.at < last.at and not withdraws:
        raise SpecError(
            f"--as-of: {moment_text(asked.at)} is before {experiment.name!r} was "
            f"{_DONE[last.command]}, at {moment_text(last.at)}. Give a later time, or leave it out."
        )
    return asked.model_copy(update={"at": at})


def _refuse_unfit(experiment: ExperimentRecord, asked: Transition) -> None:
    name, arm = experiment.name, asked.arm
    if Timeline(experiment).is_stopped and asked.command not in _WITHDRAWING:
        raise SpecError(
            f"{name!r} was stopped for good at {moment_text(experiment.transitions[-1].at)}. Start "
            "an experiment under a new name."
        )
    if arm is not None and arm not in experiment.arms:
        raise SpecError(f"--arm: {name!r} has no arm {arm!r}. {suggest(arm, experiment.arms)}")
    if experiment.is_holdout and (arm == experiment.control or asked.command == Command.PAUSE):
        raise SpecError(
            f"{name!r} is a holdout, and cannot keep everyone out. To take a feature away, pause "
            "or stop its own experiment. To release the holdout's users, stop the holdout."
        )


def _notes(timeline: Timeline, moment: datetime) -> Iterator[str]:
    experiment = timeline.experiment
    if upcoming := timeline.next_change(moment):
        yield f"What is served changes next at {moment_text(upcoming)}."
    if experiment.is_holdout and timeline.closed_at:
        yield "It is a holdout, whose users now get what other experiments have launched."
    if timeline.state_at(moment) == State.LAUNCHED and not experiment.is_holdout:
        if experiment.holdout:
            yield f"Users in the holdout {experiment.holdout!r} get it once that is stopped."
        if experiment.layer.holdout:
            yield f"Users in the holdout of the layer {experiment.layer.name!r} are left out."
        yield "Keep running `abnet assign`, so that new users get it too."
