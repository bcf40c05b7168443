"""CSV, TSV and lists separated by spaces, as cells of text.

The separator is the one that splits a line into the columns that the spec asks for. Arrow does
the parsing, as DuckDB's reader is slower, refuses mixed line ends and cuts a line at any `#`.
"""

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import webencodings

from abnet.errors import DataError, SpecError
from abnet.sources.files import formats
from abnet.sources.files.layout import HEAD_ROWS, find_header
from abnet.spec.sources import OptionalSource

SEPARATORS = (",", "\t", ";", "|", " ")
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
BLOCK_BYTES = 1 << 24

_NOT_DATA = re.compile(r"[\s,;|]*$|\s*[#%]|```|sep=.$")


def read_delimited(path: Path, source: OptionalSource, keys: Sequence[str]) -> tuple[pa.Table, str]:
    """The cells from the table's first line on, and their separator."""
    text = _read_text(path, source.encoding) + "\n"
    head = _head(text)
    formats.require_declared_sides(head, source)
    layout = _by_header(head, keys)
    if layout is None:
        formats.refuse_other_formats(head, source)
        text = formats.without_attributes(text, head, source)
        head = _head(text)
    separator, first = layout or _by_rows(head, source)
    width = len(_split(head[first], separator))
    if separator == " ":
        return _read_spaced(text, first, width, source), separator
    cells = _read(text, first, separator, width, source)
    if '"' in text and any(pc.any(pc.match_substring(c, "\n")).as_py() for c in cells.columns):
        _require_closed_quotes(text, first, separator, path)
    return cells, separator


def _read_text(path: Path, encoding: str) -> str:
    try:
        with pa.input_stream(path, COMPRESSIONS.get(path.suffix.lower())) as file:
            return webencodings.decode(file.read(), encoding, errors="strict")[0]
    except LookupError:
        raise SpecError(f"encoding: {encoding!r} is unknown. Try utf-8 or windows-1252.") from None
    except UnicodeDecodeError:
        raise DataError(
            f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding beside "
            "`file`, such as `encoding: windows-1252`."
        ) from None


def _head(text: str) -> list[str]:
    return [line[1] for line in islice(re.finditer(r"([^\r\n]*)(\r\n?|\n)", text), HEAD_ROWS)]


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.lstrip("#% ").split()
    try:
        return next(csv.reader([line], delimiter=separator))
    except csv.Error:
        return [line]


def _by_header(head: list[str], keys: Sequence[str]) -> tuple[str, int] | None:
    """The separator, and the number of the line that it splits into the keys."""
    data = [number for number, line in enumerate(head) if not _NOT_DATA.match(line)]
    for separator in SEPARATORS if data else ():
        rows = [_split(line, separator) for line in head]
        header = find_header(rows, keys)
        # A comment is a header only if it has as many names as the rows have cells.
        if header is not None and (
            header in data or (header < data[0] and len(rows[header]) == len(rows[data[0]]))
        ):
            return separator, header
    return None


def _by_rows(head: list[str], source: OptionalSource) -> tuple[str, int]:
    """The first separator that splits most lines, and the first line that it splits."""
    data = {number: line for number, line in enumerate(head) if not _NOT_DATA.match(line)}
    if not data:
        raise DataError(f"{source.file} is empty.")
    for separator in SEPARATORS:
        split = [number for number, line in data.items() if len(_split(line, separator)) > 1]
        if 2 * len(split) > len(data):
            if separator == ",":
                formats.require_separating_commas([data[number] for number in split], source)
            return separator, split[0]
    return ",", min(data)


def _read(text: str, first: int, separator: str, width: int, source: OptionalSource) -> pa.Table:
    names = [str(number) for number in range(width)]
    parsing = pyarrow.csv.ParseOptions(
        delimiter=separator,
        quote_char=separator in SEPARATORS and '"',
        newlines_in_values=True,
        invalid_row_handler=lambda row: "skip" if _NOT_DATA.match(row.text) else "error",
    )
    reading = pyarrow.csv.ReadOptions(column_names=names, skip_rows=first, block_size=BLOCK_BYTES)
    as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    try:
        return pyarrow.csv.read_csv(pa.BufferReader(text.encode()), reading, parsing, as_text)
    except pa.ArrowInvalid as error:
        raise formats.ragged(source, str(error).removeprefix("CSV parse error: ")) from None


def _require_closed_quotes(text: str, first: int, separator: str, path: Path) -> None:
    """Arrow lets a stray quote swallow the rows up to the next one."""
    lines = islice(io.StringIO(text, newline=""), first, None)
    rows, whole = csv.reader(lines, delimiter=separator, strict=True), 0
    try:
        for _ in rows:
            whole = rows.line_num
    except csv.Error:
        line = first + whole + 1
        raise DataError(f"Line {line} of {path} has a stray quote. Close or remove it.") from None


def _read_spaced(text: str, first: int, width: int, source: OptionalSource) -> pa.Table:
    lines = pc.ascii_trim_whitespace(_read(text, first, "\x1f", 1, source)[0])
    top, lines = pc.ascii_ltrim(lines[:1], "#% \t"), lines[1:]
    is_comment = pc.match_substring_regex(lines, "^([#%]|```|$)")
    comments = lines.filter(is_comment)
    like_rows = pc.match_substring_regex(comments, rf"^[#%]\w\S*(\s+\S+){{{width - 1}}}$")
    for line in comments.filter(like_rows)[:1].to_pylist():
        raise DataError(
            f"The line {line[:200]!r} of {source.file} could be a row or a comment. Put a space "
            "after a comment's mark, or tabs or commas between the columns."
        )
    lines = pa.chunked_array([*top.chunks, *lines.filter(pc.invert(is_comment)).chunks])
    cells = pc.ascii_split_whitespace(lines)
    counts = pc.list_value_length(cells)
    if (odd := pc.index(pc.not_equal(counts, width), True).as_py()) >= 0:
        found = f"Expected {width} columns, got {counts[odd]}: {lines[odd].as_py()[:200]}"
        raise formats.ragged(source, found)
    return pa.table({str(n): pc.ascii_trim(pc.list_element(cells, n), '"') for n in range(width)})
