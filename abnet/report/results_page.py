"""The analysis report: one HTML page that needs no script and no network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from abnet.analysis.results import Results
from abnet.report import answers, explanations
from abnet.report.charts import Chart
from abnet.report.community_map import (
    CommunityMap,
    coefficient_forests,
    community_label,
    community_name,
    profile,
)
from abnet.report.comparisons import Comparison, Effect, comparisons, rows_by_pair
from abnet.report.context import NO_CONTEXT, Context, dates
from abnet.report.forest import Forest, ForestRow
from abnet.report.numbers import Interval, amount, counted, percent
from abnet.report.page import render
from abnet.report.results_charts import effects_so_far, exposure_chart, time_chart


@dataclass(frozen=True)
class Section:
    """One metric in one arm, as the template shows it."""

    comparison: Comparison
    anchor: str
    title: str
    answer: list[str]
    phases: Forest | None
    communities: Forest | None
    parts: Forest | None
    estimators: Forest
    exposure: Chart | None = None
    over_time: Chart | None = None


def results_html(results: Results, context: Context = NO_CONTEXT) -> str:
    """The whole report."""
    results = results.without_ids()
    curves, days = rows_by_pair(results.exposure_curve), rows_by_pair(effects_so_far(results))
    control, sections = results.arms.arm.iloc[0], []
    for section in _sections(results, context):
        pair = section.comparison.metric, section.comparison.arm
        exposure = exposure_chart(curves[pair], control, section.comparison.arm)
        sections.append(replace(section, exposure=exposure, over_time=time_chart(days[pair])))
    return render(
        "results.html",
        **_shared(results, context, sections, linked=True),
        period=context.period(results.estimand.window),
        assumptions=explanations.assumptions(results, [each.comparison for each in sections]),
        community_map=context.communities and CommunityMap.of(context.communities),
        coefficients=coefficient_forests(context),
    )


def results_fragment(results: Results) -> str:
    """The top of the report, for a notebook's cell."""
    sections = _sections(results, NO_CONTEXT)
    return render("results_cell.html", **_shared(results, NO_CONTEXT, sections, linked=False))


def _shared(
    results: Results, context: Context, sections: list[Section], *, linked: bool
) -> dict[str, Any]:
    first = sections[0].comparison.metric
    overview = [
        ForestRow(
            section.title,
            section.comparison.overall.shown,
            explanations.overview_detail(results, section.comparison),
            section.comparison.overall.note,
            link=section.anchor if linked and section.comparison.overall.absolute.known else None,
        )
        for section in sections
    ]
    return {
        "results": results,
        "context": context,
        "answers": answers,
        "explanations": explanations,
        "main": [section for section in sections if section.comparison.metric == first],
        "sections": sections,
        "overview": Forest.of(overview),
    }


def _sections(results: Results, context: Context) -> list[Section]:
    described = context.communities["communities"] if context.communities else []
    profiles = {community_name(row): profile(row) for row in described}
    return [
        Section(
            each,
            f"metric-{number}",
            f"{each.metric}, {each.arm}" if len(results.arms) > 2 else each.metric,
            answers.answer(results, each),
            _phase_forest(each),
            _community_forest(each, profiles),
            _part_forest(each),
            _estimator_forest(each),
        )
        for number, each in enumerate(comparisons(results), 1)
    ]


def _on_one_scale(effects: Sequence[Effect]) -> list[Interval]:
    """Lifts, unless the first effect, which the others are read against, has none."""
    return [effect.shown if effects[0].lift.known else effect.absolute for effect in effects]


def _phase_forest(comparison: Comparison) -> Forest | None:
    if len(comparison.phases) < 2:
        return None
    overall, *intervals = _on_one_scale(
        [comparison.overall, *(each.effect for each in comparison.phases)]
    )
    rows = [ForestRow("Combined", overall, strong=True)]
    for each, interval in zip(comparison.phases, intervals, strict=True):
        users, weight = counted(each.effect.users, "user"), f"weight {percent(each.weight)}"
        detail = " · ".join([dates(each.window), users, weight])
        rows.append(ForestRow(f"Phase {each.phase}", interval, detail, each.effect.note))
    return Forest.of(rows)


def _community_forest(comparison: Comparison, profiles: dict[str, list[str]]) -> Forest | None:
    effects = comparison.estimated_communities
    if len(comparison.communities) < 2 or not effects:
        return None
    overall, *intervals = _on_one_scale([comparison.overall, *effects])
    rows = [ForestRow("Everyone", overall, counted(comparison.overall.users, "user"), strong=True)]
    for effect, interval in zip(effects, intervals, strict=True):
        name = str(effect.community)
        detail = " · ".join([counted(effect.users, "user"), *profiles.get(name, [])[:1]])
        rows.append(ForestRow(community_label(name), interval, detail))
    return Forest.of(rows)


def _part_forest(comparison: Comparison) -> Forest | None:
    """In the metric's own units, since the parts have no lifts of their own."""
    parts = comparison.parts
    if not parts or parts["spillover"].note:
        return None
    rows = [
        ForestRow(label, parts[name].effect, detail)
        for name, (label, detail) in explanations.PARTS.items()
        if name in parts and (name in ("direct", "spillover") or len(comparison.communities) > 1)
    ]
    whole = next(each for each in comparison.estimators if each.estimator == "exposure")
    level = f"from {amount(whole.control_mean)} with nobody treated"
    return Forest.of([ForestRow("The whole effect", whole.absolute, level, strong=True), *rows])


def _estimator_forest(comparison: Comparison) -> Forest:
    effects = comparison.estimators
    rows = []
    for effect, interval in zip(effects, _on_one_scale(effects), strict=True):
        label, detail = explanations.describe_estimator(effect.estimator, comparison)
        rows.append(ForestRow(label, interval, detail, effect.note, strong=effect.is_primary))
    return Forest.of(rows)
