"""A ramp step waits while the latest analysis shows a breach or a failed check."""

from dataclasses import dataclass

from abnet.experiment.record import ExperimentRecord
from abnet.store.store import Store
from abnet.store.tables import Command


@dataclass(frozen=True)
class Gated:
    experiment: ExperimentRecord
    note: str | None = None
    reason: str | None = None
    """For going ahead in spite of the analysis."""


def gated(
    store: Store, before: ExperimentRecord, advanced: ExperimentRecord, override: str | None
) -> Gated:
    is_rising = 0 < len(before.phases) < len(advanced.phases)
    if not (is_rising and (obstacle := _obstacle(store, before.name))):
        return Gated(advanced)
    step = f"{advanced.phases[-1].traffic * 100:g}% of traffic"
    if override:
        return Gated(advanced, f"The ramp rose to {step} in spite of {obstacle}.", override)
    return Gated(
        advanced.model_copy(update={"phases": before.phases}),
        f"The step to {step} waits, as the latest analysis shows {obstacle}. It goes ahead after "
        "an analysis that does not, or with --override and a reason.",
    )


def _obstacle(store: Store, name: str) -> str | None:
    """What the current analysis shows that more users should be spared."""
    for run in store.runs(Command.ANALYZE, name)[-1:]:
        details = store.details(run)
        failed = [check["name"] for check in details["health"] if check["status"] == "fail"]
        breached = [g["metric"] for g in details.get("guardrails", ()) if g["status"] == "breached"]
        found = [f"a breach of the guardrail {metric!r}" for metric in dict.fromkeys(breached)]
        found += [f"the failed check {check}" for check in dict.fromkeys(failed)]
        return " and ".join(found) or None
    return None
