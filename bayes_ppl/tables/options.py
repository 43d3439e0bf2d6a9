"""The command-line options that settle what a table's file leaves open."""

from argparse import ArgumentParser, Namespace
from typing import Any

_NAMES = ("encoding", "delimiter", "decimal", "header_row", "sheet", "totals")


def add_table_options(parser: ArgumentParser) -> None:
    """Add the options of ``read_table`` to a command."""
    group = parser.add_argument_group("reading files", "Needed only when a message asks for one.")
    group.add_argument("--encoding", metavar="NAME", help="text encoding, such as cp949 (default: UTF-8)")
    group.add_argument("--delimiter", metavar="CHAR", help="the character between cells, or 'tab'")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="decimal mark: . or ,")
    group.add_argument("--header-row", type=int, metavar="N", help="the row of column names, from 1")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of an xlsx file")
    group.add_argument(
        "--totals", choices=["keep", "drop"], help="what to do with rows that look like totals"
    )


def table_options(args: Namespace) -> dict[str, Any]:
    """The parsed options as keyword arguments for ``read_table``."""
    return {name: getattr(args, name) for name in _NAMES}
