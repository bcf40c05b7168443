"""What a benchmark measured, beside its peer and what was needed."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    name: str
    measured: float
    detail: str = ""
    """abnet's own figure and the peer's."""
    least: float | None = None
    most: float | None = None
    unit: str = "×"

    @property
    def is_met(self) -> bool:
        """NaN meets nothing."""
        return (self.least is None or self.measured >= self.least) and (
            self.most is None or self.measured <= self.most
        )

    def __str__(self) -> str:
        """As a row of `HEADER`."""
        needed = f"≥ {self.least:g}" if self.most is None else f"≤ {self.most:g}"
        value = f"{self.measured:,.0f}" if self.measured >= 100 else f"{self.measured:.3g}"
        verdict = "Met" if self.is_met else "**Missed**"
        cells = self.name, needed + self.unit, value + self.unit, verdict, self.detail
        return f"| {' | '.join(cells)} |"


HEADER = "| Target | Needed | Measured | | abnet and its peer |\n|---|--:|--:|---|---|"


def faster(name: str, seconds: float, peer_seconds: float, least: float) -> Target:
    return Target(name, peer_seconds / seconds, f"{seconds:.3g} s and {peer_seconds:.3g} s", least)


def show(targets: Iterable[Target]) -> None:
    print(HEADER, *targets, sep="\n")
