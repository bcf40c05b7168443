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
    if not (is_rising and (obstacle := _obstacle(store, before))):
        return Gated(advanced)
    step = f"{advanced.phases[-1].traffic * 100:g}% of traffic"
    if override:
        return Gated(advanced, f"The ramp rose to {step} in spite of {obstacle}.", override)
    return Gated(
        advanced.model_copy(update={"phases": before.phases}),
        f"The step to {step} waits, as the latest analysis shows {obstacle}. It goes ahead after "
        "an analysis that does not, or with --override and a reason.",
    )


def _obstacle(store: Store, experiment: ExperimentRecord) -> str | None:
    """What the current analysis shows that more users should be spared. One of a single phase can
    hold the ramp, but cannot clear what the last of the whole ramp showed."""
    found = []
    for run in reversed(store.runs(Command.ANALYZE, experiment.name)):
        details = store.details(run)
        statuses = [(each["metric"], each["status"]) for each in details.get("guardrails", ())]
        found += [f"a breach of the guardrail {m!r}" for m, was in statuses if was == "breached"]
        found += [
            f"the failed check {c['name']}" for c in details["health"] if c["status"] == "fail"
        ]
        guarded = (name for name, rule in experiment.plan.rule.items() if rule.guardrail)
        found += [f"nothing of the guardrail {m!r}" for m in guarded if m not in dict(statuses)]
        if not details.get("is_one_phase"):
            break
    return " and ".join(dict.fromkeys(found)) or None
