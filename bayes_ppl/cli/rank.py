"""bayes-ppl rank: order the items of a table."""

import argparse
from typing import Any

from bayes_ppl.cli.output import print_json
from bayes_ppl.errors import InputError
from bayes_ppl.tables import add_table_options, table_options

_COLUMNS = {
    "successes": "counts of successes; alone, one trial a row (1/0, true/false or yes/no)",
    "failures": "counts of failures",
    "trials": "counts of trials, in place of --failures",
    "events": "counts of events",
    "exposure": "the time or size over which events were counted (default: 1 a row)",
}
_PASSED_ON = ("label", "success_value", "levels", "lower_is_better", "ci_prob", "ci_kind", "random_seed")


def add_parser(subparsers: Any) -> None:
    """Declare the command."""
    parser = subparsers.add_parser(
        "rank",
        help="rank items by successes, event rates or star ratings",
        description="Rank items, with each one's probability of being best and the loss from choosing it.",
    )
    parser.add_argument("table", help="a CSV, TSV, Parquet or xlsx file")
    data = parser.add_argument_group("columns", "Give one of --successes, --events and --stars.")
    data.add_argument("--label", metavar="COLUMN", help="the names of the items (default: the row names)")
    for name, meaning in _COLUMNS.items():
        data.add_argument(f"--{name}", metavar="COLUMN", help=meaning)
    data.add_argument("--success-value", metavar="TEXT", help="the entry of --successes that is a success")
    data.add_argument(
        "--stars", nargs="+", metavar="COLUMN", help="one rating a row, or a column of counts for each level"
    )
    data.add_argument("--levels", nargs="+", type=float, metavar="X", help="the ratings (default: 1 2 3 4 5)")
    parser.add_argument(
        "--prior", nargs="+", default=["uniform"], help="uniform (default), pooled, or parameters: 0.5 0.5"
    )
    parser.add_argument("--lower-is-better", action="store_true", help="as for defects or accidents")
    parser.add_argument("--ci-prob", type=float, metavar="P", help="the interval's mass (default: 0.89)")
    parser.add_argument("--ci-kind", choices=["eti", "hdi"], help="the kind of interval (default: eti)")
    parser.add_argument("--draws", type=int, metavar="N", help="draws for --stars (default: 10000)")
    parser.add_argument("--random-seed", type=int, metavar="N", help="the seed for --stars")
    parser.add_argument("--json", action="store_true", help="print the rows as JSON")
    parser.add_argument("--plot", metavar="OUT.png", help="save a forest plot of the leading items")
    add_table_options(parser)


def run(args: argparse.Namespace) -> int:
    """Print the ranking."""
    from bayes_ppl.decisions.ranking import rank
    from bayes_ppl.tables import find_column, format_table, read_table

    args.label = args.label or None  # The column of row names is called "".
    options = {name: getattr(args, name) for name in (*_COLUMNS, *_PASSED_ON, "stars", "draws")}
    given = {name: value for name, value in options.items() if value is not None}
    table = read_table(args.table, **table_options(args))
    if args.label is None and table.attrs["row_numbers"]:
        raise InputError(f"{args.table} has no row names. Name the column of items with --label.")
    if args.label and not table.attrs["row_numbers"] and find_column(table, args.label) is None:
        raise InputError(f"{args.table} has no column {args.label!r}. Omit --label to use its row names.")
    ranking = rank(table, prior=_prior(args.prior), **given)
    if args.json and args.label in (*ranking.columns, "prior"):
        raise InputError(f"The label {args.label!r} is also a key of the JSON rows. Rename that column.")
    if args.plot:
        from bayes_ppl.files import replacing

        with replacing(args.plot) as path:
            figure: Any = ranking.plot_forest().figure
            figure.savefig(path, dpi=150)
    rows = ranking.reset_index(names=args.label or "label", allow_duplicates=True)
    if args.json:
        print_json(rows.assign(prior=ranking.attrs["prior"]).to_dict("records"))
    else:
        print(format_table(rows, index=False), ranking.note(), sep="\n\n")
    return 0


def _prior(words: list[str]) -> str | list[float]:
    try:
        return [float(word) for word in words]
    except ValueError:
        return " ".join(words)
