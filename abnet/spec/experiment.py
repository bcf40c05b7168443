"""The spec: everything that describes one experiment."""

import re
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import reduce
from itertools import pairwise
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Discriminator,
    Field,
    PlainSerializer,
    PrivateAttr,
    SecretStr,
    Tag,
    ValidationInfo,
    field_validator,
    model_validator,
)

from abnet.analysis import metrics as metric_module
from abnet.analysis.metrics import Mean, Metric, is_of_events, require_directions
from abnet.analysis.options import AnalysisOptions
from abnet.communities.options import CommunityOptions
from abnet.design.options import DesignOptions
from abnet.errors import SpecError, suggest
from abnet.lcanr.options import LcanrOptions
from abnet.options import Options
from abnet.planning.options import PlanOptions


def _as_written(value: Any) -> datetime:
    return datetime.fromisoformat(value.isoformat() if isinstance(value, date) else value)


def as_moment(value: Any) -> datetime:
    """A date or a time as an instant in UTC, which is also its zone unless it names one."""
    try:
        moment = _as_written(value)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(
            "expected a date such as 2027-02-01, or a time such as 2027-02-01T09:00+01:00"
        ) from None


def read_as_of(value: date | str | None) -> datetime | None:
    try:
        return None if value is None else as_moment(value)
    except ValueError as error:
        raise SpecError(f"as_of: {error}.") from None


def _in_range(moment: datetime) -> datetime:
    """A window as long again must fit before it."""
    if not 1900 <= moment.year < 2900:
        raise ValueError("the year must be from 1900 to 2899; for no end, leave `ends` out")
    return moment


_UNITS = {"hour": timedelta(hours=1), "day": timedelta(days=1), "week": timedelta(weeks=1)}


def _as_duration(value: Any) -> timedelta:
    """The upper limit keeps many half-lives within the years that engines can hold."""
    if written := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) *(hour|day|week)s?", str(value).strip()):
        value = float(written[1]) * _UNITS[written[2]]
    if not isinstance(value, timedelta) or not _UNITS["hour"] <= value <= 1000 * _UNITS["day"]:
        raise ValueError("expected a length of time from 1 hour to 1000 days, such as 28 days")
    return value


def _as_delay(value: Any) -> timedelta:
    is_none = value == timedelta() or re.fullmatch(r"0+( *(hour|day|week)s?)?", str(value).strip())
    return timedelta() if is_none else _as_duration(value)


def _beside_spec(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path.cwd()) / path.expanduser()


Moment = Annotated[
    datetime, BeforeValidator(as_moment, json_schema_input_type=str), AfterValidator(_in_range)
]
_IN_DAYS = PlainSerializer(lambda length: f"{length / _UNITS['day']:.12g} days", when_used="json")
Duration = Annotated[timedelta, BeforeValidator(_as_duration, json_schema_input_type=str), _IN_DAYS]
Delay = Annotated[timedelta, BeforeValidator(_as_delay, json_schema_input_type=str), _IN_DAYS]
Name = Annotated[str, Field(min_length=1, max_length=200)]


class OptionalSource(Options):
    """Where rows come from: at most one of `table`, `query` and `file`."""

    table: str | None = None
    """A table or view in the warehouse, with its schema if need be."""
    query: str | None = None
    """A SELECT statement in the warehouse's own SQL."""
    file: Annotated[Path, AfterValidator(_beside_spec)] | None = None
    """A file, relative to the spec."""
    sheet: str | None = None
    """The sheet of a workbook; by default the one that has the columns."""
    encoding: str = "utf-8"
    """The encoding of a text file that has no byte-order mark."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of a text file, where its numbers leave that in doubt."""

    @property
    def has_source(self) -> bool:
        return bool(self.table or self.query or self.file)

    @model_validator(mode="after")
    def _at_most_one(self) -> Self:
        if sum(map(bool, (self.table, self.query, self.file))) > 1:
            raise ValueError("give only one of table, query and file")
        return self


class Source(OptionalSource):
    """Where rows come from: one of `table`, `query` and `file`."""

    @model_validator(mode="after")
    def _at_least_one(self) -> Self:
        if not self.has_source:
            raise ValueError("give one of table, query and file")
        return self


class GraphSource(Source):
    """The ties between users, one row per edge."""

    source: str = "src"
    """The column of the user who is influenced, if the graph is directed."""
    target: str = "dst"
    """The column of the user who influences."""
    weight: str | None = None
    """A column of tie strengths."""
    directed: bool = False
    """Whether influence runs only from target to source, as when source follows target."""
    time: str | None = None
    """When each edge was made. Edges are cut at the earlier of `starts` and --as-of."""
    half_life: Duration | None = None
    """For a log of interactions, the age at which a row counts half, such as `28 days`. The rows
    of a pair then add up. It needs `time`."""
    bipartite: bool = False
    """Whether source and target are two kinds of user, such as buyers and sellers."""
    side: Literal["source", "target"] | None = None
    """The side of a two-sided graph that the experiment runs on."""
    header: bool | None = None
    """Whether a file names its columns, where its first row leaves that in doubt."""

    @property
    def weight_name(self) -> str | None:
        """Of the edges' weights as they are read, if they have any."""
        return self.weight or ("weight by recency" if self.half_life else None)

    @model_validator(mode="after")
    def _ages_need_times(self) -> Self:
        if self.half_life and not self.time:
            raise ValueError("`half_life` needs `time`, the column of when each row happened")
        return self


class UsersSource(OptionalSource):
    """Who is eligible, one row per user. With no source, everyone in the graph."""

    id: str = "user_id"
    covariates: tuple[str, ...] = ()
    """Traits to balance the arms on and to adjust for."""
    baseline: str | None = None
    """The column with the pre-period level of the main metric."""


class OutcomesSource(Source):
    """What users did: one row per user or, with `time`, one row per event."""

    id: str = "user_id"
    time: str | None = None
    """When each event happened. Events are aggregated per user within the window."""


class ExposuresSource(OutcomesSource):
    """A log of the users who met the feature or, in control, would have."""

    where: str | None = None
    """A SQL condition on the rows, such as the experiment's name in a shared log."""


class EntryWindow(Options):
    """The time in which a user's events count, from when that user entered the experiment."""

    start: Delay = Field(timedelta(), alias="from")
    """How long after their entry it opens, such as `7 days`; by default at once."""
    end: Duration = Field(alias="to")
    """How long after their entry it closes. That moment no longer counts."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.start >= self.end:
            raise ValueError("`to` must be after `from`: day 7 is {from: 7 days, to: 8 days}")
        return self


class MetricRows(OptionalSource):
    """The rows behind a metric: by default those of `outcomes`."""

    id: str | None = None
    """The column of the user who gets the credit; by default that of `outcomes`."""
    time: str | None = None
    """When each event happened; by default that of `outcomes`."""
    where: str | None = None
    """A SQL condition on the rows."""
    aggregate: Literal["sum", "count", "any", "distinct"] | None = None
    """How a user's rows become one value; for events, by default their sum."""
    window: EntryWindow | None = None
    """Count events only this long after each user's entry, and only users for whom it is over."""
    funnel: tuple[Annotated[str, Field(min_length=1)], ...] | None = Field(None, max_length=20)
    """SQL conditions on the events, one for each step. The metric is the share of all users who
    take them in order. `value`, or `numerator` and `denominator`, may name steps by number."""


class SpecMetric(Metric, MetricRows):
    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if is_of_events(self) and self.aggregate:
            raise ValueError(
                "give `of: events` for single events or `aggregate` for users' totals, not both"
            )
        if is_of_events(self) and self.window:
            raise ValueError("a quantile `of: events` takes no `window`; one of users' totals does")
        return self

    @model_validator(mode="after")
    def _check_funnel(self) -> Self:
        if self.funnel is None:
            return self
        if len(self.funnel) < 2 or len(set(self.funnel)) < len(self.funnel):
            raise ValueError("funnel: give two or more steps, each with a different condition")
        for key in ("aggregate", "quantile", "winsorize", "winsorize_low", "missing"):
            if getattr(self, key, None) not in (None, "any", "zero"):
                raise ValueError(f"leave out `{key}`: each user completes a `funnel` or does not")
        numbers = [str(number) for number in range(1, len(self.funnel) + 1)]
        steps = [getattr(self, key) or numbers[-1] for key in self.inputs]
        for key, step in zip(self.inputs, steps, strict=True):
            if step not in numbers:
                raise ValueError(f"{key}: in a `funnel`, a step's number from 1 to {numbers[-1]}")
        if any(int(later) <= int(earlier) for later, earlier in pairwise(steps)):
            raise ValueError("in a `funnel`, `numerator` must be a later step than `denominator`")
        return self

    def without_rows(self, **changes: Any) -> Metric:
        """As an analysis takes it."""
        kind = METRIC_KINDS[metric_kind(self)]
        return kind(**{key: getattr(self, key) for key in kind.model_fields} | changes)


METRIC_KINDS: dict[str, type[Metric]] = {
    name.lower(): kind
    for name, kind in vars(metric_module).items()
    if isinstance(kind, type) and issubclass(kind, Metric) and kind is not Metric
}
SPEC_METRICS: dict[str, Any] = {
    name: type(kind)(
        f"{kind.__name__}Metric",
        (kind, SpecMetric),
        {"__doc__": kind.__doc__, "__module__": __name__},
    )  # type: ignore[misc]
    for name, kind in METRIC_KINDS.items()
}
globals().update({model.__name__: model for model in SPEC_METRICS.values()})  # For pickle.


def metric_kind(metric: Any) -> str:
    """The kind that takes most of the keys that a mean does not; with none, a mean."""
    keys = set(metric if isinstance(metric, dict) else getattr(metric, "__dict__", ()))
    own = keys - set(Mean.model_fields)
    matches = {name: len(own & set(kind.model_fields)) for name, kind in METRIC_KINDS.items()}
    return max(matches, key=matches.__getitem__)


if TYPE_CHECKING:
    AnyMetric = SpecMetric
else:
    _TAGGED = (Annotated[model, Tag(name)] for name, model in SPEC_METRICS.items())
    AnyMetric = Annotated[reduce(or_, _TAGGED), Discriminator(metric_kind)]


class AssignmentSource(Source):
    """An experiment that was randomized elsewhere, one row per user."""

    id: str = "user_id"
    arm: str = "arm"
    """The column that names each user's arm."""
    control: str = "control"
    """The value of `arm` that marks the control."""
    weights: dict[str, float] | None = None
    """Each arm's planned share."""
    cluster: str | None = None
    """The column of the unit that was randomized, if it was not the user."""
    block: str | None = None
    """The column of the groups within which units were randomized."""


class RampStep(Options):
    """A rise in traffic, which opens a new phase."""

    starts: Moment
    traffic: float = Field(gt=0, le=1)


def _holdout_kind(value: Any) -> str:
    """A spec's numbers arrive as text."""
    is_number = re.fullmatch(r"[-+]?[\d.]+([eE][-+]?\d+|%)?", str(value))
    return "name" if isinstance(value, str) and not is_number else "share"


class DesignSpec(DesignOptions):
    """Who gets which arm, and when."""

    ramp: tuple[RampStep, ...] = ()
    """Later, higher traffic. `abnet assign` enrols each step once it has started."""
    layer: Name | None = None
    """Experiments that name one layer share a clustering, and never share a cluster."""
    holdout: (
        Annotated[
            Annotated[Name, Tag("name")] | Annotated[float, Field(ge=0, lt=1), Tag("share")],
            Discriminator(_holdout_kind),
        ]
        | None
    ) = None
    """The name of an experiment whose control arm is kept out of this one. Or the share of the
    layer's clusters that no experiment gets, which its first experiment sets."""
    pinned: dict[Annotated[str, Field(min_length=1)], str] = Field(default={})
    """User ids, each with the arm it always gets. These users are left out of the estimate."""

    @property
    def final_traffic(self) -> float:
        return self.ramp[-1].traffic if self.ramp else self.traffic

    @property
    def holdout_name(self) -> str | None:
        return self.holdout if isinstance(self.holdout, str) else None

    @property
    def holdout_share(self) -> float | None:
        return None if isinstance(self.holdout, str) else self.holdout

    @field_validator("traffic", mode="before")
    @classmethod
    def _point_to_stop(cls, traffic: Any) -> Any:
        if re.fullmatch(r"0+\.?0*", str(traffic)):
            raise ValueError(
                "must be greater than 0. To serve everyone the control, run `abnet pause` or "
                "`abnet stop`"
            )
        return traffic

    @model_validator(mode="after")
    def _check_life(self) -> Self:
        if any(a >= b for a, b in pairwise([self.traffic, *(step.traffic for step in self.ramp)])):
            raise ValueError("ramp: traffic must rise at each step, from `traffic` (by default 1)")
        if self.holdout_share and self.layer is None:
            raise ValueError(
                "a share for `holdout` needs a `layer`. Without one, name an experiment"
            )
        for arm in self.pinned.values():
            if arm not in self.arms:
                raise ValueError(f"pinned: there is no arm {arm!r}. {suggest(arm, self.arms)}")
        return self


class AnalysisSpec(AnalysisOptions):
    """How the outcomes are analyzed."""

    since: Moment | None = None
    """Count events only from this moment. The pre-period still ends at `starts`."""
    segments: tuple[str, ...] = Field((), max_length=20)
    """Columns of the users to break the effects down by. They may be added at any time."""

    @property
    def columns(self) -> tuple[str, ...]:
        """Of the users, which a freeze stores as they then are."""
        return (*(self.covariates or ()), *self.segments)

    @property
    def options(self) -> AnalysisOptions:
        return AnalysisOptions(**self.model_dump(exclude={"since", "segments"}))


@dataclass(frozen=True)
class _Origin:
    """Specs with the same keys are equal, whichever files they came from."""

    file_name: str | None = field(default=None, compare=False)


class Address(Options):
    """Where an experiment is stored: all that pausing, ending or serving it needs of a spec."""

    name: Name
    """Identifies the experiment in the warehouse, and salts its draw."""
    warehouse: SecretStr = Field(SecretStr("duckdb:///abnet.duckdb"), min_length=1)
    """A SQLAlchemy URL. The path of a DuckDB or SQLite file is relative to the spec."""
    abnet_schema: Name | None = Field(None, alias="schema")
    """The schema for abnet's own tables; by default the connection's."""
    _origin: _Origin = PrivateAttr(_Origin())

    def _read_from(self, path: Path) -> Self:
        self._origin = _Origin(path.name)
        return self

    @property
    def file_name(self) -> str | None:
        """Of the file that it was read from, if any, without the folder."""
        return self._origin.file_name


class Spec(Address):
    """One experiment."""

    owner: Name | None = None
    """Whom to ask about it, such as a team or an address. `abnet status` shows it."""
    description: str | None = Field(None, max_length=2000)
    """What it tests. `abnet status` shows it."""
    engine: SecretStr | None = None
    """Where the work is done: `local`, or a Spark URL. By default Spark if the warehouse is."""
    memory_limit: ByteSize | None = None
    """The most that a job on this machine may need, such as 12GB; by default all it has."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Of the searches for communities and clusters."""
    graph: GraphSource | None = None
    """Required, unless `assignment` is given."""
    users: UsersSource = UsersSource()
    """Who is eligible, and their traits."""
    communities: CommunityOptions = CommunityOptions.model_validate({})
    """The groups that effects are reported for."""
    lcanr: LcanrOptions = LcanrOptions.model_validate({})
    """The model of which traits drive ties."""
    design: DesignSpec = DesignSpec.model_validate({})
    """Arms, traffic, ramp and layer."""
    plan: PlanOptions = PlanOptions.model_validate({})
    """What `abnet plan` solves for."""
    starts: Moment | None = None
    """When users first meet their arms; UTC unless a zone is given."""
    ends: Moment | None = None
    """The first moment that no longer counts."""
    outcomes: OutcomesSource | None = None
    """What users did."""
    metrics: tuple[AnyMetric, ...] = ()
    """What to estimate; the first is the main one."""
    exposures: ExposuresSource | None = None
    """A log of who met the feature."""
    analysis: AnalysisSpec = AnalysisSpec.model_validate({})
    """The estimator, error rate and covariates."""
    assignment: AssignmentSource | None = None
    """The arms of an experiment that was randomized elsewhere."""
    _utc_offset: timedelta = PrivateAttr(timedelta())

    @property
    def utc_offset(self) -> timedelta:
        """Of the zone that `starts` is written in, which is taken to be that of plain dates."""
        return self._utc_offset

    @model_validator(mode="wrap")
    @classmethod
    def _keep_zone(cls, values: Any, handler: Any) -> Self:
        spec = handler(values)
        if isinstance(values, dict) and spec.starts:
            spec._utc_offset = _as_written(values["starts"]).utcoffset() or timedelta()
        return spec

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.graph is None and self.assignment is None:
            raise ValueError("graph: required, unless `assignment` is given")
        if self.assignment is not None and "design" in self.model_fields_set:
            raise ValueError("give `design` for abnet to randomize, or `assignment`, not both")
        times = [self.starts, *(step.starts for step in self.design.ramp), self.ends]
        if any(a >= b for a, b in pairwise(filter(None, times))):
            raise ValueError("`starts`, each step of `design.ramp` and `ends` must be in order")
        since = self.analysis.since
        if since and (not self.starts or since < self.starts or (self.ends and since >= self.ends)):
            raise ValueError("analysis.since: needs `starts`, and must lie from it up to `ends`")
        names = [metric.name for metric in self.metrics]
        for metric in self.metrics:
            if names.count(metric.name) > 1:
                raise ValueError(f"metrics: two are named {metric.name!r}")
        require_directions(self.metrics)
        return self
