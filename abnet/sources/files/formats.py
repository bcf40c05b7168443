"""Text formats that are not tables, known by their first lines, and how to convert each."""

import re

from abnet.errors import DataError
from abnet.spec.sources import GraphSource, OptionalSource

_NETWORKX = "networkx.to_pandas_edgelist({}, 'src', 'dst').to_csv('edges.csv')"
_FORMATS = {
    "a dense matrix in Matrix Market": (
        r"^%+\s*MatrixMarket matrix array",
        _NETWORKX.format("networkx.Graph(scipy.io.mmread(FILE))"),
    ),
    "Matrix Market": (r"^%+\s*MatrixMarket", "grep -v '^%' FILE | tail -n +2 > edges.txt"),
    "Pajek": (r"^\*(vertices|network)\b", _NETWORKX.format("networkx.read_pajek(FILE)")),
    "GraphML": (r"<graphml\b", _NETWORKX.format("networkx.read_graphml(FILE)")),
    "GEXF": (r"<gexf\b", _NETWORKX.format("networkx.read_gexf(FILE)")),
    "GML": (r"^\s*graph\s*\[(?!.*=)", _NETWORKX.format("networkx.read_gml(FILE)")),
    "DOT": (
        r'^\s*(strict\s+)?(di)?graph\b\s*("[^"]*"|\w+)?\s*\{',
        _NETWORKX.format("networkx.nx_pydot.read_dot(FILE)"),
    ),
    "a multiline adjacency list": (
        r"^[^\s#]+ \d+\n[^\s,;|]+ \{",
        _NETWORKX.format("networkx.read_multiline_adjlist(FILE)"),
    ),
    "NetworkX's node-link JSON": (
        r'\A\s*\{\s*"(directed|multigraph|nodes|links)"',
        _NETWORKX.format("networkx.node_link_graph(json.load(open(FILE)))"),
    ),
    "JSON Lines": (
        r'\A\s*\{".*\}\n\{',
        "pandas.read_json(FILE, lines=True, dtype=False).to_csv('rows.csv')",
    ),
    "JSON": (
        r'\A\s*(\{\s*"|\[\s*[\[{]|\[[^\]\n]*,)',
        "pandas.read_json(FILE, dtype=False).to_csv('rows.csv')",
    ),
    "Python tuples": (r"\A\s*\([^)\n]*,", "pandas.DataFrame(TUPLES).to_csv('rows.csv')"),
}
_ATTRIBUTES = re.compile(r"^[^#%].*?([ ,\t;|])\{('.*: .*)?\}\s*$")
_SPLITS_OTHERWISE = re.compile(r"[^\t]*[^\s,]\t *[^\s,]|[^,]+;|([^,| ]+[| ]){2}-?\d+,\d")

FROM_MATRIX = _NETWORKX.format("networkx.from_pandas_adjacency(MATRIX)")
FROM_ADJACENCY_LIST = _NETWORKX.format("networkx.read_adjlist(FILE)")


def refuse_other_formats(head: list[str], source: OptionalSource) -> None:
    start = "\n".join(line[:1000] for line in head)
    for name, (signature, conversion) in _FORMATS.items():
        if re.search(signature, start, re.IGNORECASE | re.MULTILINE):
            raise DataError(f"{source.file} holds {name}, not a table. Convert it: {conversion}")


def require_declared_sides(head: list[str], source: OptionalSource) -> None:
    """KONECT numbers each side from 1, so as one graph, user 1 and item 1 would be merged."""
    is_one_sided = isinstance(source, GraphSource) and not source.bipartite
    if is_one_sided and any(re.match(r"\s*%\s*bip\b", line) for line in head):
        raise DataError(
            f"{source.file} declares `% bip`: its two columns are different kinds of user, with "
            "separate ids. Say `bipartite: true` beside `file`."
        )


def without_attributes(text: str, head: list[str], source: OptionalSource) -> str:
    """NetworkX ends each edge with a dict, whose commas and spaces separate nothing."""
    found = next(filter(None, map(_ATTRIBUTES.match, head)), None)
    if found is None or not isinstance(source, GraphSource):
        return text
    if wanted := list(filter(None, [source.weight, source.time])):
        raise DataError(
            f"{source.file} has NetworkX's attribute dicts, and {wanted[0]!r} must be a column. "
            f"Convert it: {_NETWORKX.format('networkx.read_edgelist(FILE)')}"
        )
    return re.sub(re.escape(found[1]) + r"\{(?:'[^\r\n]*)?\}(?=\s)", "", text)


def require_separating_commas(lines: list[str], source: OptionalSource) -> None:
    """With no header to settle it, the comma of `1;2;0,5` may belong to a weight or a name."""
    if all(map(_SPLITS_OTHERWISE.match, lines)):
        raise DataError(
            f"The separator of {source.file} is in doubt: {lines[0][:200]!r} splits in two ways. "
            "Add a header row with the spec's names for the columns."
        )


def ragged(source: OptionalSource, found: str) -> DataError:
    """A line of another length than the first, which is also how an adjacency list looks."""
    hint = f" If it is an adjacency list, convert it: {FROM_ADJACENCY_LIST}"
    return DataError(
        f"{source.file} has a line of another length. {found}. Remove lines that are not data. If "
        "names hold spaces, put tabs or commas between the columns; a value that holds those needs "
        f"quotes.{hint if isinstance(source, GraphSource) else ''}"
    )
