"""`abnet plan`: compare designs, and keep the recommended one for `assign`. Nobody is assigned."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from abnet.design.options import DesignOptions
from abnet.graph.graph import Graph
from abnet.jobs.communities import store_communities
from abnet.jobs.designing.history import read_history
from abnet.jobs.designing.inputs import communities_of, fit_ties, read_graph
from abnet.jobs.designing.recommendation import design_options, stored_form
from abnet.jobs.designing.settings import refuse_external
from abnet.jobs.enrolment.layers import Neighbours, load_neighbours, with_layers_column
from abnet.jobs.enrolment.newcomers import layer_clusters
from abnet.jobs.output_files import is_markdown, refuse_bad_path, write_report
from abnet.jobs.spec import Spec
from abnet.jobs.state.store import Store, run_job
from abnet.planning.plan import plan as compare_designs
from abnet.planning.result import Plan
from abnet.report.context import Context
from abnet.report.plan_summary import plan_markdown

_LAYER_COLUMN = "the layer's clusters"


@dataclass(frozen=True, eq=False)
class Planned:
    experiment: str
    plan: Plan
    context: Context
    report: Path | None

    def summary(self) -> dict[str, Any]:
        found = self.plan.summary()
        notes = [*self.context.notes, *found["notes"]]
        return {"experiment": self.experiment, **found, "notes": notes, "report": self.report}


def plan(spec: Spec, *, report: Path | None = None) -> Planned:
    """`report` is an .html or .md file to write."""
    refuse_external(spec, "plan")
    refuse_bad_path(report)
    planned = run_job(spec, lambda store: _plan(spec, store, report))
    if report:
        write_report(report, _rendered(planned, report))
    return planned


def _plan(spec: Spec, store: Store, report: Path | None) -> Planned:
    neighbours = load_neighbours(spec, store)
    graph = read_graph(with_layers_column(spec, neighbours), store, datetime.now(UTC))
    history = read_history(spec, store.warehouse, graph)
    communities = communities_of(spec, store, graph)
    ties = fit_ties(spec, graph, communities)
    compared, options = _within_layer(graph, design_options(spec), neighbours)
    found = compare_designs(
        compared,
        baseline=spec.users.baseline,
        covariates=spec.users.covariates,
        communities=communities,
        importance=ties.summary["importance"] if ties else None,
        alpha=spec.analysis.alpha,
        daily_looks=bool(spec.starts and spec.ends),
        seed=spec.seed,
        **spec.plan.model_dump() | options.model_dump(exclude_unset=True) | history,
    )
    lcanr, notes = ties.summary if ties else None, []
    if store.runs("assign", spec.name):
        notes.append(
            "The experiment is already assigned, and this plan does not change its design."
        )
    else:
        store_communities(spec, store, communities)
        clusters, details = stored_form(spec, replace(found.design, graph=graph))
        rows = {store.tables.users: clusters}
        if ties:
            rows[store.tables.coefficients] = ties.coefficients
        earlier = store.runs("plan", spec.name)
        details |= {"lcanr": lcanr, "recommendation": found.recommendation}
        store.publish("plan", spec.name, found.verdict.replace("_", " "), details, rows)
        store.discard(earlier)
    reproduce = {
        "Command": "abnet plan SPEC",
        "Seed": spec.seed,
        "Graph": f"{graph.user_count:,} users, {graph.edge_count:,} edges",
    }
    context = Context(spec.name, lcanr=lcanr, reproduce=reproduce, notes=notes)
    return Planned(spec.name, found, context, report)


def _within_layer(
    graph: Graph, options: DesignOptions, neighbours: Neighbours
) -> tuple[Graph, DesignOptions]:
    """An experiment that joins a layer has no choice of clusters."""
    if not neighbours.experiments:
        return graph, options
    attributes = graph.attributes.assign(**{_LAYER_COLUMN: layer_clusters(neighbours, graph)})
    fixed = {"arms": options.arms, "traffic": options.traffic, "cluster": _LAYER_COLUMN}
    return replace(graph, attributes=attributes), DesignOptions.model_validate(fixed)


def _rendered(planned: Planned, path: Path) -> str:
    if is_markdown(path):
        return plan_markdown(planned.plan, planned.context)
    from abnet.report.plan_page import plan_html  # Loads matplotlib.

    return plan_html(planned.plan, planned.context)
