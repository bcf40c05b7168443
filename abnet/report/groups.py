"""What a community is called, which is the same in every table, chart and format."""

from collections.abc import Mapping
from typing import Any


def community_name(row: Mapping[str, Any]) -> str:
    """As results name a row of `Communities.summary`."""
    return str(row["community"] if row["name"] is None else row["name"])


def community_label(name: str) -> str:
    return f"Community {name}" if name.isdigit() else name


def profile(row: Mapping[str, Any]) -> list[str]:
    """Its phrases, less one that only repeats the column that the communities come from."""
    return [phrase for phrase in row["profile"] if phrase not in row.get("repeats_name", ())]
