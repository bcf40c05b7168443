"""`abnet stop`: serve everyone the control, for good."""

from datetime import date

from abnet.experiment.lifecycle import Transitioned, transition
from abnet.jobs.warehouse import run_job
from abnet.spec.experiment import Address
from abnet.spec.values import read_as_of
from abnet.store.tables import Command


def stop(
    spec: Address, *, as_of: date | str | None = None, reason: str | None = None
) -> Transitioned:
    """Serve everyone the control, for good, and give the traffic back to the layer.

    Args:
        spec: The experiment.
        as_of: When it takes effect, in UTC unless it names a zone; by default now.
        reason: Why, for `abnet status`.
    """
    at = read_as_of(as_of)
    return run_job(spec, lambda store: transition(store, spec.name, Command.STOP, at, reason))
