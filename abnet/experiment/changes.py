"""What a run has still to store."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from abnet.store.store import Bulk


@dataclass
class Changes:
    rows: dict[sa.Table, pa.Table] = field(default_factory=dict)
    bulk: dict[sa.Table, Bulk] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)

    def add(self, table: sa.Table, rows: pa.Table) -> None:
        parts = [self.rows[table], rows] if table in self.rows else [rows]
        self.rows[table] = pa.concat_tables(parts, promote_options="permissive")
