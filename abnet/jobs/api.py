"""The commands that take a spec, as the methods of one object."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from abnet.jobs import (
    analyze,
    assign,
    check,
    communities,
    erase,
    export,
    launch,
    lcanr,
    pause,
    plan,
    resume,
    retire,
    status,
    stop,
)
from abnet.jobs.spec_file import load_spec
from abnet.spec.experiment import Spec

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def _as_method(
    job: Callable[Concatenate[Spec, Arguments], Returned],
) -> Callable[Concatenate["Experiment", Arguments], Returned]:
    """The job with the experiment's spec filled in. Its signature and docstring lose `spec`."""

    @wraps(job)
    def method(
        self: "Experiment", /, *given: Arguments.args, **named: Arguments.kwargs
    ) -> Returned:
        return job(self.spec, *given, **named)

    signature = inspect.signature(job)
    this = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = [this, *list(signature.parameters.values())[1:]]
    method.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    method.__doc__ = re.sub(r"\n +spec: .*", "", job.__doc__ or "").rstrip().removesuffix("Args:")
    return method


class Experiment:
    """A spec and its commands. Each method does what the command of its name does.

    A method opens the warehouse, closes it again, and returns what the command would print. It
    writes a report only when given a path, and a failed health check raises nothing: test
    `healthy` on what `assign` and `analyze` return.

    Args:
        spec: The path of a YAML file, or a `Spec`.
    """

    def __init__(self, spec: Spec | str | Path) -> None:
        self.spec = spec if isinstance(spec, Spec) else load_spec(spec)

    def __repr__(self) -> str:
        return f"Experiment({self.spec.name!r})"

    check = _as_method(check.check)
    communities = _as_method(communities.communities)
    lcanr = _as_method(lcanr.lcanr)
    plan = _as_method(plan.plan)
    assign = _as_method(assign.assign)
    analyze = _as_method(analyze.analyze)
    pause = _as_method(pause.pause)
    resume = _as_method(resume.resume)
    stop = _as_method(stop.stop)
    launch = _as_method(launch.launch)
    retire = _as_method(retire.retire)
    export = _as_method(export.export)
    status = _as_method(status.status)
    erase = _as_method(erase.erase)
