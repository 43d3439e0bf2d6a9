"""Tables in text, with commas, semicolons, tabs or bars between the cells."""

import csv
import io
import re
import unicodedata
from itertools import islice

import pandas as pd

from bayes_ppl.errors import InputError
from bayes_ppl.files import PathLike
from bayes_ppl.tables.header import SAMPLE_ROWS, below_header, find_header, header_position, is_all_names

_DELIMITERS = "\t;,|"
_SAMPLE_CHARACTERS = 2**22  # Enough for SAMPLE_ROWS rows of a wide table.
# The default of R's write.table: spaces between quoted names, or after a row's quoted name.
_R_SPACED = re.compile(r'("[^"\n]*" )+"[^"\n]*"\n|"[^"\n]*"\n"[^"\n]*" ["\w-]')


def read_delimited(
    path: PathLike, text: str, delimiter: str | None, header_row: int | None, skip_blank_lines: bool
) -> pd.DataFrame:
    """Split text into a table of text. Without ``skip_blank_lines``, such a line is a row of empty cells."""
    text = unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")
    if text.startswith("```"):  # Copied from Markdown. Blank lines keep the row numbers.
        text = re.sub(r"(?m)^```\w*$", "", text)
    if stated := re.match(r'"?sep=(.)"?\n', text):  # Excel's own hint, which it does not show as a row.
        delimiter, text = delimiter or stated[1], text[stated.end() :]
    if delimiter in ("tab", r"\t"):
        delimiter = "\t"
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n'):
        raise InputError(f"The delimiter must be one character or 'tab', got {delimiter!r}.")
    try:
        delimiter = delimiter or _find_delimiter(text)
        if header_row in (None, 1) and _header_omits_row_names(text, delimiter):
            text = f'""{delimiter}{text}'
        rows = _first_rows(text, delimiter, SAMPLE_ROWS + max(header_row or 0, 0))
        header = header_position(path, rows, header_row)
        grid = _split(text, delimiter, width=max(map(len, rows)))
    except (csv.Error, pd.errors.ParserError) as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise InputError(f"{path} has a quote left open, or a row with too many cells ({cause}).") from error
    table = below_header(grid, rows[header], header)
    if skip_blank_lines and table.isna().all(axis=1).any():
        records = csv.reader(io.StringIO(text), delimiter=delimiter)
        blank = [
            number
            for number, row in enumerate(records, 1)
            if len(row) < 2 and row != [""] and not "".join(row).strip()
        ]
        table = table.drop(blank, errors="ignore")
    table.attrs["delimiter"] = delimiter
    return table


def _first_rows(text: str, delimiter: str, count: int) -> list[list[str]]:
    lines = io.StringIO(text[:_SAMPLE_CHARACTERS])
    return list(islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), count))


def _find_delimiter(text: str) -> str:
    if _R_SPACED.match(text):
        return " "
    return max(_DELIMITERS, key=lambda mark: _count_regular_rows(text, mark))


def _header_omits_row_names(text: str, delimiter: str) -> bool:
    """Whether the header is a cell short because the rows start with their names, as R's write.table has it.

    An unquoted 1,200 also lengthens a row, so R's quotes, its row numbers or tabs must bear this out.
    """
    names, *rows = [row for row in _first_rows(text, delimiter, SAMPLE_ROWS) if row] or [[]]
    if {len(row) for row in rows} != {len(names) + 1} or not any(row[-1].strip() for row in rows):
        return False
    firsts = [row[0] for row in rows]
    is_numbered = firsts == [str(number) for number in range(1, len(rows) + 1)]
    is_quoted = re.match(r'".*"\n"', text) and (is_numbered or not is_all_names(rows[0]))
    is_plain = len(names) > 1 and not is_all_names(rows[0]) and (is_numbered or delimiter in "\t ")
    return len(set(firsts)) == len(firsts) and bool(is_quoted or is_plain)


def _count_regular_rows(text: str, delimiter: str) -> int:
    """How many of the first rows have as many cells as the header, when split at ``delimiter``."""
    rows = _first_rows(text, delimiter, SAMPLE_ROWS)
    header = find_header(rows)
    return 0 if header is None else sum(len(row) == len(rows[header]) for row in rows[header:])


def _split(text: str, delimiter: str, width: int) -> pd.DataFrame:
    grid = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=delimiter,
        header=None,
        names=range(width),
        dtype="str",
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
    )
    grid = grid.apply(lambda cells: cells.str.strip())
    return grid.mask(grid == "")
