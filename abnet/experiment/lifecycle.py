"""Pausing, resuming, stopping and launching. Each needs only the experiment's record."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from abnet.errors import SpecError, suggest
from abnet.experiment.changes import Changes
from abnet.experiment.phases import moment_text
from abnet.experiment.publishing import publish_record
from abnet.experiment.record import ExperimentRecord, Transition, load_experiment
from abnet.experiment.timeline import AHEAD, AS_DRAWN, State, Timeline
from abnet.store.store import Store
from abnet.store.tables import Command

LONGEST_REASON = 2000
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
    stored, clock = load_experiment(store, name), datetime.now(UTC)
    at = checked_date(as_of, reason, clock)
    _refuse_arm(stored, arm)
    history = _with(stored, Transition(command=command, at=at, arm=arm), clock)
    experiment, outcome = stored.model_copy(update={"transitions": history}), "unchanged"
    if history != stored.transitions:
        at = max([at, *(each.at for each in history if each not in stored.transitions)])
        outcome = _DONE[command]
        summary = f"{outcome} {arm}" if arm else outcome
        publish_record(store, command, experiment, summary, Changes(details={"reason": reason}), at)
    else:
        store.migrate()  # Whoever is told what is served must find it in `abnet_serving`.
    timeline, settled = Timeline(experiment), max(at, clock)
    state = timeline.state_at(settled)
    everyones = timeline.launched_at(settled) if state == State.LAUNCHED else experiment.arms[0]
    notes = list(_notes(stored, timeline, settled))
    return Transitioned(
        name, outcome, state, at, None if state in AS_DRAWN else everyones, reason, notes
    )


def checked_date(as_of: datetime | None, reason: str | None, clock: datetime) -> datetime:
    """When a command takes effect, once its options are found sound."""
    if reason and len(reason) > LONGEST_REASON:
        raise SpecError(f"--reason: at most {LONGEST_REASON:,} characters, not {len(reason):,}.")
    if as_of and as_of > clock + AHEAD:
        raise SpecError(
            f"--as-of: {moment_text(as_of)} is more than a day ahead of the clock, at "
            f"{moment_text(clock)}, and nothing was changed. Leave it out to act now."
        )
    return as_of or clock


def _with(
    experiment: ExperimentRecord, asked: Transition, clock: datetime
) -> tuple[Transition, ...]:
    """The history with one more transition, unless that changes nothing.

    It replaces those that are set for later, but never a stop. What is past stays: a pause or stop
    that is dated before it takes effect after it, and nothing else may.
    """
    history, command = experiment.transitions, asked.command
    stops = tuple(each for each in history if each.command == Command.STOP)
    if stops and command in (Command.RESUME, Command.LAUNCH):
        raise SpecError(
            f"{experiment.name!r} was stopped for good at {moment_text(stops[0].at)}. Start an "
            "experiment under a new name."
        )
    past = tuple(each for each in history if each.at <= max(asked.at, clock))
    is_retry = asked in past and past[-1].at > asked.at
    if is_retry or (stops and stops[0] in past):
        return history
    later = () if command == Command.STOP else stops
    timeline = Timeline(experiment.model_copy(update={"transitions": past}))
    is_so_already = {
        Command.PAUSE: timeline.is_paused,
        Command.RESUME: not timeline.is_paused,
        Command.LAUNCH: not timeline.is_paused
        and timeline.launched_at(max(asked.at, clock)) == asked.arm,
    }
    if is_so_already.get(command):
        return (*past, *later)
    if past and asked.at < past[-1].at:
        if command in (Command.RESUME, Command.LAUNCH):
            raise SpecError(
                f"--as-of: {moment_text(asked.at)} is before {experiment.name!r} was "
                f"{_DONE[past[-1].command]}, at {moment_text(past[-1].at)}. Give a later time, "
                "or leave it out."
            )
        asked = asked.model_copy(update={"at": past[-1].at})
    return (*past, asked, *later)


def _refuse_arm(experiment: ExperimentRecord, arm: str | None) -> None:
    if arm is not None and arm not in experiment.arms:
        raise SpecError(
            f"--arm: {experiment.name!r} has no arm {arm!r}. {suggest(arm, experiment.arms)}"
        )
    if experiment.is_holdout and arm == experiment.arms[0]:
        raise SpecError(
            f"--arm: {experiment.name!r} is a holdout, and cannot keep everyone out. To take a "
            "feature back, stop the experiment that launched it."
        )


def _notes(stored: ExperimentRecord, timeline: Timeline, moment: datetime) -> Iterator[str]:
    experiment = timeline.experiment
    for each in stored.transitions:
        if each not in experiment.transitions:
            yield f"The {each.command} that was set for {moment_text(each.at)} is called off."
    if upcoming := timeline.next_change(moment):
        yield f"What is served changes next at {moment_text(upcoming)}."
    if experiment.is_holdout and timeline.closed_at:
        yield "It is a holdout, whose users now get what other experiments have launched."
    elif experiment.is_holdout:
        yield "It is a holdout, whose users stay out of other experiments until it is stopped."
    if timeline.state_at(moment) == State.LAUNCHED and not experiment.is_holdout:
        if experiment.holdout:
            yield f"Users in the holdout {experiment.holdout!r} get it once that is stopped."
        if experiment.layer.holdout:
            yield f"Users in the holdout of the layer {experiment.layer.name!r} are left out."
        yield "Keep running `abnet assign`, so that new users get it too."
