"""Allocators keep what was freed, which after reading a large table can be gigabytes."""

import pyarrow as pa


def release_freed_memory() -> None:
    """From Arrow's own pool, and from the system's, which NumPy and database clients use."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
