"""A warehouse's experiments as one HTML page."""

from collections import Counter
from typing import TYPE_CHECKING

from abnet.report.context import Context, command
from abnet.report.page import render
from abnet.report.standings import RUN_HEADERS, reading, run_rows, standings, when, without_folder

if TYPE_CHECKING:
    from abnet.jobs.status import Status


def status_html(status: "Status", spec_file: str | None = None) -> str:
    shown = standings(status.experiments)
    options = "--as-of", status.as_of.isoformat(), "--report", "status.html"
    reproduce = {
        "Command": command("status", spec_file, *options),
        "Warehouse": without_folder(status.warehouse),
    }
    return render(
        "status.html",
        context=Context(reproduce=reproduce),
        as_of=when(status.as_of),
        shown=shown,
        states=Counter(each.facts["state"] for each in shown),
        reading=reading(shown),
        run_headers=RUN_HEADERS,
        runs=run_rows(status.runs),
        run_count=len(status.runs),
    )
