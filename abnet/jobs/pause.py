"""`abnet pause`: serve everyone the control until `resume`."""

from datetime import date

from abnet.experiment.lifecycle import Transitioned, transition
from abnet.jobs.warehouse import run_job
from abnet.spec.experiment import Address
from abnet.spec.values import read_as_of
from abnet.store.tables import Command


def pause(
    spec: Address, *, as_of: date | str | None = None, reason: str | None = None
) -> Transitioned:
    """Serve everyone the control, until `resume`. The analysis leaves that time out.

    Args:
        spec: The experiment.
        as_of: When it takes effect, in UTC unless it names a zone; by default now.
        reason: Why, for `abnet status`.
    """
    at = read_as_of(as_of)
    return run_job(spec, lambda store: transition(store, spec.name, Command.PAUSE, at, reason))
