"""Following `include` from a spec to the files that it shares with others."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from abnet.errors import SpecError
from abnet.jobs.spec_keys import Keys, beside, keys_of, laid_over, side_by_side
from abnet.jobs.spec_yaml import MAX_BYTES, MAX_VALUES, check_shape, filled, parse_keys

MAX_DEPTH = 10
MAX_FILES = 100
SUFFIXES = (".yaml", ".yml", ".json")
"""No report or export may have these, so none can replace an included file."""


class Reader:
    """Reads one spec, and each file that it includes once."""

    def __init__(self) -> None:
        self._found: dict[Path, Keys] = {}
        self._contents: dict[Path, bytes] = {}
        self._budget = iter(range(MAX_VALUES))

    def keys(self, path: Path, through: Sequence[Path] = ()) -> Keys:
        """`through` are the files that led here, from the spec on."""
        values = self._wanted(parse_keys(self._read(path, through), path), through)
        entries = values.pop("include", None)
        check_shape(values, path, self._budget)
        if through and "name" in values:
            raise SpecError(f"{path} is included, so it cannot have `name`. That is each spec's.")
        included = self._all_included(entries, [*through, path])
        return laid_over(keys_of(values, path), reduce(side_by_side, included, {}))

    def _wanted(self, values: dict[str, Any], through: Sequence[Path]) -> dict[str, Any]:
        return values

    def _all_included(self, entries: Any, through: Sequence[Path]) -> Iterator[Keys]:
        for entry in entries if isinstance(entries, list) else [entries]:
            if entry is not None:
                yield self._included(entry, through)

    def _included(self, entry: Any, through: Sequence[Path]) -> Keys:
        path = _located(entry, through[-1])
        if path not in self._found:
            self._found[path] = self._followed(path, through)
        return self._found[path]

    def _followed(self, path: Path, through: Sequence[Path]) -> Keys:
        chain = " includes ".join(map(str, [*through, path]))
        if _is_among(path, through):
            raise SpecError(f"include: a file cannot include itself, but {chain}.")
        if len(through) > MAX_DEPTH:
            raise SpecError(f"include: files nest at most {MAX_DEPTH} deep, but {chain}.")
        if len(self._contents) > MAX_FILES:
            raise SpecError(f"include: {through[0]} includes more than {MAX_FILES} files.")
        return self.keys(path, through)

    def _read(self, path: Path, through: Sequence[Path]) -> bytes:
        room = MAX_BYTES - sum(map(len, self._contents.values()))
        subject = f"{path}, which {through[-1]} includes" if through else f"the spec {path}"
        try:
            with path.open("rb") as file:
                content = file.read(room + 1)
        except OSError as error:
            raise SpecError(f"Cannot read {subject}: {error.strerror}.") from None
        if len(content) > room:
            raise SpecError(
                f"{path} is too large: a spec and its includes have at most {MAX_BYTES:,} bytes."
            )
        self._contents[path] = content
        return content


class AddressReader(Reader):
    """Reads only where the experiment is stored, and goes on past an include that is broken."""

    def __init__(self) -> None:
        super().__init__()
        self.unread: list[SpecError] = []
        """The faults of the includes that may have said where that is."""

    def _wanted(self, values: dict[str, Any], through: Sequence[Path]) -> dict[str, Any]:
        wanted = {"warehouse", "schema", "include"} | (set() if through else {"name"})
        return {key: value for key, value in values.items() if key in wanted}

    def _included(self, entry: Any, through: Sequence[Path]) -> Keys:
        try:
            return super()._included(entry, through)
        except SpecError as error:
            self.unread.append(error)
            return {}

    def _followed(self, path: Path, through: Sequence[Path]) -> Keys:
        try:
            return {} if _is_among(path, through) else super()._followed(path, through)
        except SpecError:
            text = self._contents.get(path, b"").replace(b"\0", b"")  # As UTF-16 has them.
            if not text.strip() or re.search(rb"(?i)warehouse|schema|include", text):
                raise
            return {}


def _located(entry: Any, including: Path) -> Path:
    name = filled(entry, including) if isinstance(entry, str) else ""
    # It is not shown, as a URL may hold a password.
    if not name.lower().endswith(SUFFIXES) or re.search("://|\0", name):
        raise SpecError(
            f"{including}: include: expected paths that end in .yaml, .yml or .json, as in "
            "[metrics.yaml]."
        )
    path = beside(including, name)
    return Path(os.path.realpath(path.parent), path.name)


def _is_among(path: Path, others: Sequence[Path]) -> bool:
    return os.path.realpath(path) in map(os.path.realpath, others)
