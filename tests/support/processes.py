"""A command of abnet's in a process of its own, to be killed or raced."""

import contextlib
import io
import multiprocessing
import threading
from typing import Any

from tqdm import tqdm

from abnet.cli.main import main as abnet
from abnet.store.store import Store

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [
        "abnet.jobs.assign",
        "abnet.backends.local.freeze",
        "abnet.jobs.spec_file",
        "abnet.experiment.lifecycle",
        "abnet.backends.local.backend",
        "tests.support.rivals",
        "abnet.cli.text",
        "abnet_adapters.postgresql",
        "tests.support.workspace",
        "scipy.linalg",
    ]
)


def _command(arguments: list[str], pipe: Any, wait: float) -> None:
    tqdm.set_lock(threading.RLock())  # Its own lock is a semaphore, which a kill would leak.
    publish = Store.publish

    def announced(*given: Any, **options: Any) -> None:
        pipe.send("writing")
        pipe.poll(wait)
        publish(*given, **options)

    Store.publish = announced  # type: ignore[method-assign]
    unread = io.TextIOWrapper(io.BytesIO())  # The command line writes bytes.
    with contextlib.redirect_stdout(unread), contextlib.redirect_stderr(unread):
        abnet(arguments)


class Job:
    """It says when it starts to write, and then may `wait` that many seconds to be released."""

    def __init__(self, *arguments: object, wait: float = 0) -> None:
        self._pipe, theirs = _PROCESSES.Pipe()
        given = list(map(str, arguments)), theirs, wait
        self.process = _PROCESSES.Process(target=_command, args=given)
        self.process.start()
        theirs.close()

    def starts_writing(self) -> bool:
        """Waits until it does, or has ended."""
        with contextlib.suppress(EOFError):
            return bool(self._pipe.recv())
        return False

    def release(self) -> None:
        with contextlib.suppress(BrokenPipeError):  # It has ended.
            self._pipe.send("go")

    def exit_code(self) -> int | None:
        self.process.join()
        return self.process.exitcode
