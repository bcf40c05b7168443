"""A warehouse's experiments, for a terminal or as Markdown."""

from dataclasses import replace
from typing import TYPE_CHECKING

from abnet.report.standings import (
    RUN_HEADERS,
    Standing,
    reading,
    run_rows,
    standings,
    when,
    without_folder,
)
from abnet.report.summary import Block, Bullets, Paragraph, Table, Title, as_markdown, as_plain_text

if TYPE_CHECKING:
    from abnet.jobs.status import Status

LONGEST_NAME = 28
"""In the table of a line for each experiment. The details below it have names in full."""


def status_text(status: "Status") -> str:
    written = f"\n\nThe report is in {status.report}" if status.report else ""
    return as_plain_text(_blocks(status)) + written


def status_markdown(status: "Status") -> str:
    shared = replace(status, warehouse=without_folder(status.warehouse))
    return as_markdown([Title("Experiments"), *_blocks(shared)])


def _blocks(status: "Status") -> list[Block]:
    if not status.runs:
        return [Paragraph(f"abnet has stored nothing in {status.warehouse}.")]
    shown = standings(status.experiments)
    about = f"As of {when(status.as_of)}, in {status.warehouse}. Times are UTC."
    blocks: list[Block] = [_overview(shown), Paragraph(" ".join([about, *reading(shown)]))]
    for each in shown:
        blocks.append(Title(f"{each.facts['name']}: {each.state}"))
        blocks.append(Bullets([f"{label}: {text}" for label, text in each.lines]))
    runs = run_rows(status.runs)
    blocks.append(Table(RUN_HEADERS, runs, labels=len(RUN_HEADERS)))
    if len(runs) < len(status.runs):
        blocks.append(
            Paragraph(f"These are the last of {len(status.runs):,} runs; --json has all.")
        )
    return blocks


def _overview(shown: list[Standing]) -> Table:
    columns = {
        "Experiment": [_short(each.facts["name"]) for each in shown],
        "State": [each.state for each in shown],
        "Day": [each.day for each in shown],
        "Traffic": [each.traffic for each in shown],
        "Owner": [_short(each.facts["owner"] or "") for each in shown],
        "Latest answer": list(map(_answer, shown)),
    }
    filled = {header: cells for header, cells in columns.items() if any(cells)}
    return Table(list(filled), list(zip(*filled.values(), strict=True)), labels=len(filled))


def _answer(standing: Standing) -> str:
    answer, effects = standing.facts["answer"], standing.effects
    if not answer:
        return ""
    if not answer["healthy"]:
        return "none: a health check failed"
    arms = "; ".join(f"{_short(each.arm)} " * (len(effects) > 1) + str(each) for each in effects)
    return ", ".join([f"{_short(answer['metric'] or '')}: {arms}", *standing.flags])


def _short(name: str) -> str:
    """It keeps the end, where names that are alike tend to differ."""
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 9]}…{name[-8:]}"
