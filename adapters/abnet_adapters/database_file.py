"""The path of an engine that lives in one file."""

from pathlib import Path

from abnet.errors import DataError


def database_file(folder: Path, name: str) -> Path:
    """Its folder is never made: on a disk that is not mounted, that would start a new record."""
    path = (folder / name).absolute()
    if not path.parent.is_dir():
        raise DataError(f"warehouse: there is no folder {path.parent}. Create it, or name another.")
    return path
