"""`abnet launch`: serve one arm to every eligible user."""

from datetime import date

from abnet.experiment.lifecycle import Transitioned, transition
from abnet.jobs.warehouse import run_job
from abnet.spec.experiment import Address
from abnet.spec.values import read_as_of
from abnet.store.tables import Command


def launch(
    spec: Address, arm: str, *, as_of: date | str | None = None, reason: str | None = None
) -> Transitioned:
    """Serve one arm to every eligible user, later arrivals too, but not to a holdout.

    Args:
        spec: The experiment.
        arm: The arm's name.
        as_of: When it takes effect, in UTC unless it names a zone; by default now.
        reason: Why, for `abnet status`.
    """
    at = read_as_of(as_of)
    return run_job(
        spec, lambda store: transition(store, spec.name, Command.LAUNCH, at, reason, arm)
    )
