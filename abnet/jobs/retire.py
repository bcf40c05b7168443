"""`abnet retire`: delete an ended experiment's snapshot of the graph."""

from datetime import date

from abnet.experiment import snapshots
from abnet.experiment.snapshots import Retired
from abnet.jobs.warehouse import run_job
from abnet.spec.experiment import Address
from abnet.spec.values import read_as_of


def retire(spec: Address, *, as_of: date | str | None = None, reason: str | None = None) -> Retired:
    """Delete an ended experiment's snapshot. It is still served, but cannot be analyzed again.

    Args:
        spec: The experiment.
        as_of: When it takes effect, in UTC unless it names a zone; by default now.
        reason: Why, for `abnet status`.
    """
    at = read_as_of(as_of)
    return run_job(spec, lambda store: snapshots.retire(store, spec.name, at, reason))
