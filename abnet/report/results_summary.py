"""An analysis in a screenful: failed checks, the answer, and the tables behind it."""

from abnet.analysis.results import Results
from abnet.report import answers, over_time
from abnet.report.comparisons import Comparison, Effect, comparisons
from abnet.report.context import NO_CONTEXT, Context, days_text
from abnet.report.numbers import amount, confidence, p_value, percent
from abnet.report.summary import Block, Bullets, Paragraph, Table, Title, as_markdown, as_plain_text

MOST_COMMUNITIES = 20


def results_text(results: Results, context: Context = NO_CONTEXT) -> str:
    """For a terminal, with no final newline."""
    return as_plain_text(_blocks(results, context))


def results_markdown(results: Results, context: Context = NO_CONTEXT) -> str:
    """To paste into a ticket."""
    return as_markdown(_blocks(results.without_ids(), context))


def _blocks(results: Results, context: Context) -> list[Block]:
    found = comparisons(results)
    main = [each for each in found if each.metric == found[0].metric]
    title = ", ".join(filter(None, [context.experiment, context.period(results.estimand.window)]))
    blocks: list[Block] = [Title(title)] if title else []
    if not results.healthy:
        failures = [check.message for check in results.health if check.status == "fail"]
        blocks += [Paragraph(answers.UNHEALTHY, strong=True), Bullets(failures)]
    blocks += [Paragraph(" ".join(answers.answer(results, each)), strong=True) for each in main]
    blocks.append(_overall(results, found))
    for comparison in main:
        blocks += [*_by_phase(results, comparison), *_by_community(results, comparison)]
    return [*blocks, Bullets(_notes(results, context, found))]


def _overall(results: Results, found: list[Comparison]) -> Table:
    arms = len(results.arms) > 2
    headers = ["Metric", *["Arm"] * arms, *_headers(results)]
    rows = [[each.metric, *[each.arm] * arms, *_cells(each.overall)] for each in found]
    if len(found) > 1:
        headers.append("Adjusted p")
        for row, each in zip(rows, found, strict=True):
            row.append(p_value(each.overall.p_adjusted))
    return Table(headers, rows, labels=1 + arms)


def _by_phase(results: Results, comparison: Comparison) -> list[Block]:
    if len(comparison.phases) < 2:
        return []
    rows = [
        [
            str(each.phase),
            days_text(each.window),
            f"{each.effect.users:,}",
            percent(each.weight),
            *_cells(each.effect),
        ]
        for each in comparison.phases
    ]
    arm = f" in {comparison.arm}" if len(results.arms) > 2 else ""
    return [
        Paragraph(f"By phase, for {comparison.metric}{arm}, each over its own days."),
        Table(["Phase", "Length", "Users", "Weight", *_headers(results)], rows),
    ]


def _by_community(results: Results, comparison: Comparison) -> list[Block]:
    if len(comparison.communities) < 2 or not comparison.overall.absolute.known:
        return []
    effects = comparison.estimated_communities
    largest = effects[:MOST_COMMUNITIES]
    arm = f" in {comparison.arm}" if len(results.arms) > 2 else ""
    some = f" (the {len(largest)} largest of {len(effects):,})" * (len(largest) < len(effects))
    verdict = answers.community_verdict(results, comparison) or ""
    rows = [[str(each.community), f"{each.users:,}", *_cells(each)] for each in largest]
    return [
        Paragraph(f"By community{some}, for {comparison.metric}{arm}. {verdict}"),
        Table(["Community", "Users", *_headers(results)], rows),
        *map(Paragraph, answers.unestimated_communities(comparison)),
    ]


def _headers(results: Results) -> list[str]:
    return ["Untreated", "Effect", "Lift", f"{confidence(results.alpha)} interval", "p"]


def _cells(effect: Effect) -> list[str]:
    return [
        amount(effect.control_mean),
        effect.absolute.point,
        effect.lift.point,
        effect.shown.bounds,
        p_value(effect.p_value),
    ]


def _notes(results: Results, context: Context, found: list[Comparison]) -> list[str]:
    passed = sum(check.status == "pass" for check in results.health)
    unknown = [
        f"No estimate for {each.metric}. {each.overall.note}"
        for each in found
        if each.overall.note and each.metric != found[0].metric
    ]
    return [
        *(f"Warning: {check.message}" for check in results.health if check.status == "warn"),
        *[answers.reading(results)] * results.interim,
        *dict.fromkeys(unknown),
        *filter(None, [answers.inseparable(found[0])]),
        *dict.fromkeys(
            line
            for each in found
            if each.metric != found[0].metric
            for line in over_time.caveats(results, each)
        ),
        *over_time.combination(results),
        *answers.pre_period(results),
        *results.notes,
        *context.notes,
        f"{answers.enrolment(results)}. Health checks passed: {passed} of {len(results.health)}.",
    ]
