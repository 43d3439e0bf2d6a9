"""bayes-ppl learn: a network file from a table."""

import argparse
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayes_ppl.cli.output import print_json
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.files import replacing
from bayes_ppl.tables import add_table_options, table_options

if TYPE_CHECKING:
    import pandas as pd

    from bayes_ppl.networks.network import BayesianNetwork

# What programs write for a gap. Among numbers these can be nothing else; among labels they may be states.
_GAP_WORDS = ("na", "n/a", "#n/a", "nan", "null", "<na>")
_GAP_SIGNS = ("?", "*")
# Larger networks are drawn with names alone.
_MOST_WITH_BARS = 20


def add_parser(subparsers: Any) -> None:
    """Declare the command."""
    parser = subparsers.add_parser(
        "learn",
        help="learn a Bayesian network from a table",
        description="Find the edges among the columns of a table, learn their tables, and save the network.",
    )
    parser.add_argument("table", help="a CSV, TSV, Parquet or xlsx file with a case in each row")
    parser.add_argument(
        "--out", required=True, metavar="NET", help="a .bif, .xmlbif, .net, .xdsl or .nc file"
    )
    parser.add_argument(
        "--plot", nargs="?", const="", metavar="FILE", help="draw the network (default: NET's name with .png)"
    )
    parser.add_argument("--probabilities", action="store_true", help="give each edge's posterior probability")
    many = {"nargs": "+", "action": "extend", "default": []}
    parser.add_argument("--ignore", metavar="COLUMN", help="columns to leave out", **many)
    parser.add_argument("--categorical", metavar="COLUMN", help="columns whose numbers are labels", **many)
    parser.add_argument("--missing", metavar="TEXT", help="what marks a gap, besides an empty cell", **many)
    parser.add_argument("--bins", metavar="COLUMN=N", help="how many bins a column gets", **many)
    parser.add_argument("--cuts", metavar="COLUMN=A,B", help="where a column is cut into bins", **many)
    edges = {"nargs": 2, "action": "append", "default": [], "metavar": ("PARENT", "CHILD")}
    parser.add_argument("--require", help="an edge that the network must have", **edges)
    parser.add_argument("--forbid", help="an edge that it must not have", **edges)
    parser.add_argument("--max-parents", type=int, metavar="N", help="the most parents of any variable")
    parser.add_argument("--seed", "--random-seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument("--json", action="store_true", help="print the states and edges as JSON")
    add_table_options(parser)


def run(args: argparse.Namespace) -> int:
    """Learn and write the network, and print its bins and edges."""
    from bayes_ppl.networks.network import BayesianNetwork
    from bayes_ppl.tables import read_table

    if args.seed < 0:
        raise InputError(f"--seed must be zero or more, got {args.seed}.")
    picture = None if args.plot is None else _picture_path(args.plot, args.out)
    table = _prepared(read_table(args.table, **table_options(args)), args)
    options: dict[str, Any] = {
        "required": [tuple(_column(table, name) for name in edge) for edge in args.require],
        "forbidden": [tuple(_column(table, name) for name in edge) for edge in args.forbid],
        "max_parents": args.max_parents,
        "bins": _bins(table, args),
        "random_seed": args.seed,
    }
    network = BayesianNetwork.discover(table, **options)
    _warn_of_gap_words(network)
    network.write(args.out)
    probabilities = BayesianNetwork.edge_probabilities(table, **options) if args.probabilities else None
    if picture is not None:
        bars = len(network.nodes) <= _MOST_WITH_BARS and probabilities is None
        axes = network.plot(bars=bars, edge_probabilities=probabilities, random_seed=args.seed)
        with replacing(picture) as scratch:
            axes.figure.savefig(scratch, dpi=150)  # type: ignore[union-attr]
    edges = _edge_records(network, probabilities)
    if args.json:
        states = {name: node.states for name, node in network.nodes.items()}
        print_json({"rows": len(table), "states": states, "edges": edges})
    else:
        _print_network(network, edges, len(table))
        print(f"Wrote {args.out}" + (f" and {picture}." if picture else "."))
    return 0


def _picture_path(given: str, out: str) -> Path:
    from matplotlib.backend_bases import FigureCanvasBase

    path = Path(given) if given else Path(out.removesuffix(".gz")).with_suffix(".png")
    if path.suffix.lower().removeprefix(".") not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"--plot takes a picture file, such as .png, .svg or .pdf, got {given!r}.")
    return path


def _column(table: "pd.DataFrame", name: str) -> Any:
    from bayes_ppl.tables import find_column

    if (found := find_column(table.columns, name)) is None:
        raise unknown_name("column", name, table.columns)
    return found


def _prepared(table: "pd.DataFrame", args: argparse.Namespace) -> "pd.DataFrame":
    """The columns to learn from, with gaps empty and numbers as numbers, however the file spells them."""
    import pandas as pd

    from bayes_ppl.networks.learning.column_states import number_share
    from bayes_ppl.tables import numbers

    table = table.drop(columns=[_column(table, name) for name in args.ignore])
    categorical = {_column(table, name) for name in args.categorical}
    for name in table if args.missing else ():
        table[name] = table[name].mask(table[name].astype("str").str.strip().isin(args.missing))
    prepared = table.copy()
    for name in table:
        if pd.api.types.is_string_dtype(table[name].dtype):
            labels = table[name].dropna().unique()
            if number_share(label for label in labels if str(label).strip().lower() not in _GAP_WORDS) == 1:
                prepared[name] = numbers(table, name, missing=True)
        if name in categorical:
            prepared[name] = prepared[name].astype("category")
    return prepared


def _bins(table: "pd.DataFrame", args: argparse.Namespace) -> dict[str, int | list[float]]:
    bins: dict[str, int | list[float]] = {}
    for option, settings in {"--bins": args.bins, "--cuts": args.cuts}.items():
        for setting in settings:
            name, _, text = setting.rpartition("=")
            try:
                value = int(text) if option == "--bins" else [float(cut) for cut in text.split(",")]
            except ValueError:
                name = ""
            if not name:
                example = "age=4" if option == "--bins" else "age=18,65"
                raise InputError(f"{option} takes a setting such as {example}, got {setting!r}.")
            if bins.setdefault(_column(table, name), value) != value:
                raise InputError(f"The bins of {name!r} are given twice.")
    return bins


def _warn_of_gap_words(network: "BayesianNetwork") -> None:
    for name, node in network.nodes.items():
        for state in node.states:
            if str(state).lower() in _GAP_WORDS + _GAP_SIGNS:
                warnings.warn(
                    f"{state!r} is a state of {name!r}. If it marks a gap, add --missing {state!r}.",
                    stacklevel=1,
                )


def _edge_records(network: "BayesianNetwork", probabilities: "pd.DataFrame | None") -> list[dict[str, Any]]:
    records, undecided = [], set(network.undecided_edges)
    for parent, child in network.edges:
        record: dict[str, Any] = {"parent": parent, "child": child, "undecided": (parent, child) in undecided}
        if probabilities is not None:
            record["probability"] = probabilities.loc[parent, child]
            record["reverse_probability"] = probabilities.loc[child, parent]
        records.append(record)
    return records


def _print_network(network: "BayesianNetwork", edges: list[dict[str, Any]], n_rows: int) -> None:
    from bayes_ppl.networks.states import bins_of

    print(f"{n_rows:,} rows, {len(network.nodes)} variables, {len(edges)} edges")
    for name, node in network.nodes.items():
        if bins_of(node.states):
            print(f"Bins of {name}: {', '.join(map(str, node.states))}")
    for edge in edges:
        line = f"{edge['parent']} {'--' if edge['undecided'] else '->'} {edge['child']}"
        if "probability" in edge:
            line += f"  ({edge['probability']:.2f} this way, {edge['reverse_probability']:.2f} the other)"
        print(line)
    if network.undecided_edges:
        print("The data cannot decide the direction of an edge marked --.")
