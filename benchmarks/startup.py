"""`abnet --help`, and `abnet demo` with nothing compiled yet, beside importing pandas.

python -m benchmarks.startup
"""

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

from benchmarks.targets import Target, show

ABNET = (sys.executable, "-m", "abnet.cli")


def seconds(*command: str, **environment: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | environment)
    return time.perf_counter() - start


def targets() -> list[Target]:
    pandas = median(seconds(sys.executable, "-c", "import pandas") for _ in range(7))
    helping = median(seconds(*ABNET, "--help") for _ in range(7))
    with tempfile.TemporaryDirectory() as folder:
        caches = {"NUMBA_CACHE_DIR": f"{folder}/numba", "MPLCONFIGDIR": f"{folder}/matplotlib"}
        cold, warm = (seconds(*ABNET, "demo", f"{folder}/demo", **caches) for _ in range(2))
    return [
        Target(
            "`abnet --help`, over importing pandas",
            helping / pandas,
            f"{helping:.2f} s and {pandas:.2f} s",
            most=1,
        ),
        Target(
            "`abnet demo`, compiling included, over the same",
            cold / pandas,
            f"{cold:.1f} s; {warm:.1f} s once compiled",
            most=100,
        ),
    ]


if __name__ == "__main__":
    show(targets())
