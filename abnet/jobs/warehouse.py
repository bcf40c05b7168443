"""Opening a spec's warehouse, and its backend, for a command."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from abnet.backends.choice import open_backend
from abnet.experiment.backend import Backend
from abnet.spec.experiment import Address, Spec
from abnet.store.log import OvertakenError
from abnet.store.store import Store
from abnet.warehouse.adapters import connect
from abnet.warehouse.protocol import Warehouse

Result = TypeVar("Result")
MAX_TRIES = 10


def run_job(spec: Address, work: Callable[[Store], Result], *, read_only: bool = False) -> Result:
    """Do `work` on the spec's warehouse, starting over whenever another run overtakes it."""
    with connect(spec.warehouse.get_secret_value(), read_only=read_only) as warehouse:
        return _retried(spec, warehouse, work)


def run_on_backend(spec: Spec, work: Callable[[Backend], Result]) -> Result:
    """As `run_job`, for work that may be too large for one machine."""
    with (
        connect(spec.warehouse.get_secret_value()) as warehouse,
        open_backend(spec, warehouse) as backend_on,
    ):
        return _retried(spec, warehouse, lambda store: work(backend_on(store)))


def _retried(spec: Address, warehouse: Warehouse, work: Callable[[Store], Result]) -> Result:
    for _ in range(MAX_TRIES - 1):
        with suppress(OvertakenError):
            return work(Store(warehouse, spec.abnet_schema))
    return work(Store(warehouse, spec.abnet_schema))
