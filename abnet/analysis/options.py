"""The analysis plan: the choices that are fixed before outcomes exist."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from abnet.analysis.estimators.registry import DEFAULT, ESTIMATORS
from abnet.options import Options

if TYPE_CHECKING:
    EstimatorName = str
else:
    EstimatorName = Literal[*ESTIMATORS]


class AnalysisOptions(Options):
    estimator: EstimatorName = DEFAULT.name
    """The primary estimator. The others are reported beside it."""
    alpha: float = Field(default=0.05, gt=0, lt=0.5)
    """The error rate of an interval, over all looks together."""
    covariates: tuple[str, ...] | None = None
    """Columns of the users to adjust for; by default the design's."""
    permutations: int = Field(default=199, ge=0, le=100_000)
    """Redraws of the design for the randomization test; 0 leaves the test out."""


class Look(Options):
    """When the outcomes are read, for an experiment that is looked at daily."""

    day: int = Field(ge=1)
    """Days since the start, counting a day that has begun."""
    days: int | None = Field(default=None, ge=1)
    """The planned length. The look on that day, or later, is the final one."""
    earlier_days: int = Field(default=0, ge=0)
    """Days of a ramp that came before those, and had looks of their own."""
    is_last: bool = False
    """Whether the experiment was ended on this day, ahead of plan. The look is then final, but
    keeps an early look's share of the error rate, since the outcomes may be why it was ended."""
