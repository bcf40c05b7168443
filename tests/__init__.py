"""A package, so that the `tests` which cluster-experiments installs cannot hide this one."""
