"""The Bayesian Interchange Format, in the dialects of bnlearn, pgmpy, pyAgrum and JavaBayes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, product
from math import prod

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import unknown_name
from bayes_ppl.networks.formats.declarations import Declarations, LineError, numbers
from bayes_ppl.networks.formats.records import PROPERTY, Record, Writer
from bayes_ppl.networks.formats.scanner import QUOTED, Scanner, unquote, without_comments
from bayes_ppl.networks.formats.spelling import Spelling

# The slashes of a web address in a property start no comment.
_COMMENT = r"//(?<!://)[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"
_BLOCK = re.compile(rf'(network|variable|probability)\b((?:[^{{}};"]++|{QUOTED})*+)\{{', re.IGNORECASE)
_BLOCK_END = re.compile(r"\}(?:\s*;)?")
_PROPERTY = re.compile(r'property\b((?:[^;"\n]++|"(?:[^"\\]++|\\.)*+")*+)\s*+;', re.IGNORECASE)
_TYPE = re.compile(
    rf'type\s+discrete\s*\[\s*(\d{{1,9}})\s*\]\s*\{{((?:[^{{}}"]++|{QUOTED})*+)\}}(?:\s*;)?', re.IGNORECASE
)
_LIST = re.compile(r"(table|default)\b([^;{}]*+);", re.IGNORECASE)
# Unquoted states may hold parentheses, so the last one of a row closes its label.
_ROW = re.compile(rf'\(((?:[^;"{{}})]++|{QUOTED}|\)(?![^;"{{}}()]*+;))*+)\)([^;]*+);\s*+')
_WORD = re.compile(rf"{QUOTED}|[^\s,]+")
_PHRASE = re.compile(rf"{QUOTED}|[^\s,][^,]*")
_HEADING = re.compile(rf'\(((?:[^|"]|{QUOTED})*)(?:\|(.*))?\)', re.DOTALL)

#: For each variable, the position of each of its states.
type _Positions = dict[str, dict[str, int]]


@dataclass
class _Table:
    """A probability block, kept as text until every variable is known."""

    heading: str
    line: int
    #: The parents' states and the probabilities of each row, as written.
    rows: list[re.Match[str]] = field(default_factory=list)
    #: The text and line of its ``table`` and ``default`` entries.
    lists: dict[str, tuple[str, int]] = field(default_factory=dict)


def parse_bif(text: str, declared: Declarations) -> None:
    """Declare the variables and tables of a BIF text."""
    scanner = Scanner(without_comments(text, _COMMENT) if "//" in text or "/*" in text else text)
    positions: _Positions = {}
    tables = []
    while not scanner.at_end():
        line = scanner.line
        block = scanner.expect(_BLOCK, "a BIF 'network', 'variable' or 'probability' block")
        keyword, heading = block[1].lower(), block[2].strip()
        if keyword == "probability":
            tables.append(_scan_table(scanner, heading, line))
        elif keyword == "variable":
            labels, properties = _scan_variable(scanner)
            declared.add_variable(unquote(heading), labels, properties, line)
            positions[unquote(heading)] = {label: index for index, label in enumerate(labels)}
        else:
            _scan_properties(scanner)
            scanner.expect(_BLOCK_END, "a property or '}'")
    for table in tables:
        name, *parents = _family(table, positions)
        shape = declared.reserve_table(name, parents, table.line)
        declared.add_table(name, parents, _probabilities(table, name, parents, shape, positions))


def _scan_properties(scanner: Scanner) -> list[str]:
    properties = []
    while match := scanner.take(_PROPERTY):
        properties.append(match[1])
    return properties


def _scan_variable(scanner: Scanner) -> tuple[list[str], list[str]]:
    properties = _scan_properties(scanner)
    line = scanner.line
    declaration = scanner.expect(_TYPE, "'type discrete [ count ] { states };'")
    count = int(declaration[1])
    labels = _names(declaration[2], count)
    if len(labels) != count:
        raise LineError(line, f"The variable is declared with {count} states but lists {len(labels)}.")
    properties += _scan_properties(scanner)
    scanner.expect(_BLOCK_END, "a property or '}'")
    return labels, properties


def _scan_table(scanner: Scanner, heading: str, line: int) -> _Table:
    table = _Table(heading, line)
    while True:
        table.rows += scanner.take_all(_ROW)
        if scanner.take(_BLOCK_END):
            return table
        line = scanner.line
        if entry := scanner.take(_LIST):
            if entry[1].lower() in table.lists:
                raise LineError(line, f"The block has a second {entry[1]!r} entry.")
            table.lists[entry[1].lower()] = entry[2], line
        else:
            scanner.expect(_PROPERTY, "'(states) probabilities;', 'table ...;', 'default ...;' or '}'")


def _names(text: str, count: int) -> list[str]:
    """Split at commas or blanks; where that gives too many names, blanks belong to the names."""
    words = _WORD.findall(text)
    if len(words) > count:
        words = [phrase.strip() for phrase in _PHRASE.findall(text)]
    return [unquote(word) for word in words] if '"' in text else words


def _family(table: _Table, positions: _Positions) -> list[str]:
    """The variable of a probability block, then its parents."""
    heading = _HEADING.fullmatch(table.heading)
    phrases = _PHRASE.findall(f"{heading[1]},{heading[2] or ''}") if heading else []
    if not phrases:
        raise LineError(table.line, f"Expected '( variable | parents )', found {table.heading[:50]!r}.")
    names: list[str] = []
    for phrase in map(str.strip, phrases):
        names += [phrase] if phrase in positions else map(unquote, _WORD.findall(phrase))
    return names


def _probabilities(
    table: _Table, name: str, parents: list[str], shape: tuple[int, ...], positions: _Positions
) -> Array:
    if "table" in table.lists:
        text, line = table.lists["table"]
        if table.rows:
            raise LineError(line, f"The probabilities of {name!r} are given both as a table and as rows.")
        # In this form the variable's own state varies slowest.
        return numbers(text, prod(shape), name, line).reshape(shape[-1], -1).T.reshape(shape)
    values = np.full((prod(shape[:-1]), shape[-1]), np.nan)
    if "default" in table.lists:
        text, line = table.lists["default"]
        values[:] = numbers(text, shape[-1], name, line)
    if table.rows:
        values[_row_indices(table.rows, parents, positions)] = _row_values(table.rows, name, shape[-1])
    return values.reshape(shape)


def _row_indices(rows: list[re.Match[str]], parents: list[str], positions: _Positions) -> list[int]:
    """Where each row belongs in the table."""
    states, usual = [positions[parent] for parent in parents], {}
    # Looking a whole label up in its usual spelling, "a, b", is several times quicker than taking it apart.
    if len(rows) == prod(map(len, states)) and not re.search(r'[",\s]', "".join(chain(*states))):
        usual = {", ".join(labels): index for index, labels in enumerate(product(*states))}
    found: dict[int, re.Match[str]] = {}
    for row in rows:
        index = usual.get(row[1].strip())
        if found.setdefault(_row_index(row, parents, positions) if index is None else index, row) is not row:
            raise LineError(_line_of(row), f"The row ({row[1].strip()}) is given twice.")
    return list(found)


def _row_index(row: re.Match[str], parents: list[str], positions: _Positions) -> int:
    labels, index = _names(row[1], len(parents)), 0
    if len(labels) != len(parents):
        raise LineError(_line_of(row), f"Expected a state for each of {parents}, found ({row[1][:50]}).")
    for parent, label in zip(parents, labels, strict=True):
        if label not in positions[parent]:
            raise LineError(_line_of(row), unknown_name(f"state of {parent!r}:", label, positions[parent]))
        index = index * len(positions[parent]) + positions[parent][label]
    return index


def _row_values(rows: list[re.Match[str]], name: str, width: int) -> Array:
    """The probabilities of all rows, read in one call, or else row by row to find the fault."""
    # A row of the wrong length would shift the -1 that follows it out of the last column.
    marked = " -1 ".join([row[2] for row in rows]) + " -1"
    try:
        values = numbers(marked, len(rows) * (width + 1), name, 0).reshape(len(rows), -1)
        if (values[:, -1] == -1).all():
            return values[:, :-1]
    except LineError:
        pass
    return np.array([_checked_row(row, name, width) for row in rows])


def _checked_row(row: re.Match[str], name: str, width: int) -> Array:
    try:
        return numbers(row[2], width, name, 0)
    except LineError as error:
        raise LineError(_line_of(row), error.cause) from None


def _line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1


def _lines(records: Mapping[str, Record]) -> Iterator[str]:
    """The layout of the bnlearn repository, on whose line breaks pgmpy relies."""
    yield "network unknown {\n}"
    for name, record in records.items():
        yield f"variable {name} {{"
        yield f"  type discrete [ {len(record.labels)} ] {{ {', '.join(record.labels)} }};"
        if record.property:
            yield f'  property {PROPERTY} = "{record.property}";'
        yield "}"
    for name, record in records.items():
        given = f" | {', '.join(record.parents)}" if record.parents else ""
        yield f"probability ( {name}{given} ) {{"
        conditions = product(*(records[parent].labels for parent in record.parents))
        for condition, row in zip(conditions, record.rows, strict=True):
            start = f"({', '.join(condition)})" if condition else "table"
            yield f"  {start} {row.replace(' ', ', ')};"
        yield "}"


_NO_KEYWORD = r"(?a)(?!(?:network|variable|probability|property|type|discrete|table|default)$)"
_IDENTIFIER = r"[A-Za-z_][\w.-]*"
BIF = Writer(
    _lines,
    # pgmpy finds a list of numbers inside names such as "table1" and "defaulted".
    names=Spelling(rf"{_NO_KEYWORD}(?!.*(?:table|default)[\deE.-]){_IDENTIFIER}", ignores_case=True),
    # pyAgrum takes whole numbers, and words with digits in front unless they start like 1e5.
    states=Spelling(rf"{_NO_KEYWORD}(?:{_IDENTIFIER}|-?\d+|\d++(?![eE])\w+)"),
)
