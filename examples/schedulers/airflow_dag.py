"""abnet in Airflow 3: retry when the warehouse fails, and fail at once on anything else.

abnet keeps its own environment. ABNET names its program, if that is not on the PATH.
"""

import os
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.sdk import dag, task
from airflow.sdk.exceptions import AirflowFailException

SPEC = Path(__file__).with_name("experiment.yaml")
UNHEALTHY, WAREHOUSE_FAILED = 3, 4


@task(retries=3, retry_delay=timedelta(minutes=10))
def abnet(command: str, options: tuple[str, ...] = ()) -> None:
    program = os.environ.get("ABNET", "abnet")
    done = subprocess.run([program, command, SPEC, *options], check=False)
    if done.returncode == WAREHOUSE_FAILED or done.returncode < 0:  # Negative: it was killed.
        done.check_returncode()
    # After a failed health check in assign, analyze still runs, to mark the results and fail.
    if done.returncode and (command, done.returncode) != ("assign", UNHEALTHY):
        raise AirflowFailException(f"abnet {command} exited with {done.returncode}.")


@dag(schedule="30 4 * * *", start_date=datetime(2026, 2, 23, tzinfo=UTC), catchup=False)
def group_invites() -> None:
    assign, analyze = (abnet.override(task_id=name)(name) for name in ("assign", "analyze"))
    # A stop must reach the file even on a night when assign fails.
    export = abnet.override(task_id="export", trigger_rule="all_done")(
        "export", ("--to", "parquet")
    )
    assign >> export
    [assign, export] >> analyze


group_invites()
