"""From a URL to a Spark session of abnet's own, on a new or a running application."""

import logging
import os
import sys
import warnings
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from pyspark.sql import SparkSession

from abnet.errors import SpecError, suggest

_SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.execution.arrow.localRelationThreshold": "0",
    "spark.sql.variable.substitute": "false",
}
_OPTIONS = ("master", "folder", "scratch")


def open_session(url: sa.URL, folder: Path) -> SparkSession:
    if url.database:
        raise SpecError("A Spark URL has no path. Give options as ?key=value, and a `schema`.")
    options = {key: values[-1] for key, values in url.normalized_query.items()}
    config: dict[str, Any] = {
        key: options.pop(key) for key in list(options) if key.startswith("spark.")
    }
    address = f"{url.host}:{url.port}" if url.port else url.host
    # Spark would log each probe for a table that is not there yet.
    logging.getLogger("SQLQueryContextLogger").disabled = True
    warnings.filterwarnings(
        "ignore", "PySpark does not yet fully support pandas"
    )  # Only Arrow is used.
    if url.get_backend_name() == "sc":
        if not url.host:
            raise SpecError("Name the Spark Connect server, as in sc://host:15002.")
        given = "".join(f";{key}={value}" for key, value in options.items() if key not in _OPTIONS)
        session = SparkSession.builder.remote(f"sc://{address}/{given}").config(map=config).create()
    else:
        for key in options.keys() - _OPTIONS:
            raise SpecError(f"A Spark URL has no option {key!r}. {suggest(key, _OPTIONS)}")
        master = f"spark://{address}" if url.host else options.get("master")
        if master and master.startswith("local"):
            config = on_this_machine(folder / options.get("folder", "abnet-spark")) | config
        builder = SparkSession.builder.appName("abnet").enableHiveSupport().config(map=config)
        session = (builder.master(master) if master else builder).getOrCreate().newSession()
    for key, value in _SETTINGS.items():
        session.conf.set(key, value)
    return session


def on_this_machine(folder: Path) -> dict[str, str]:
    """Keeps the catalog in one folder, and listens to no other machine."""
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    return {
        "spark.sql.warehouse.dir": str(folder / "tables"),
        "spark.hadoop.javax.jdo.option.ConnectionURL": f"jdbc:derby:{folder}/catalog;create=true",
        "spark.driver.extraJavaOptions": "-Dderby.stream.error.file=" + os.devnull,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.shuffle.partitions": str(8 * (os.cpu_count() or 1)),
        "spark.executorEnv.NUMBA_NUM_THREADS": "1",
    }
