"""Hugin's NET language, in the dialects of Hugin, bnlearn, pgmpy and pyAgrum."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from math import prod

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.networks.formats.declarations import Declarations, LineError, numbers
from bayes_ppl.networks.formats.records import PROPERTY, Record, Writer
from bayes_ppl.networks.formats.scanner import QUOTED, Scanner, unquote, without_comments
from bayes_ppl.networks.formats.spelling import Spelling
from bayes_ppl.networks.nodes import SUM_TOLERANCE

_NAME = rf'{QUOTED}|[^\s(){{}}|;="]++'
_CLASS = re.compile(rf"class\s++(?:{_NAME})\s*+\{{")
_NET = re.compile(r"net\s*+\{")
_NODE = re.compile(rf"(?:discrete\s++)?node\s++({_NAME})\s*+\{{")
_POTENTIAL = re.compile(rf"potential\s*+\(\s*+({_NAME})\s*+(?:\|([^(){{}}]*+))?\)\s*+\{{")
_OTHER_NODE = re.compile(r"(?:discrete\s++)?(continuous|decision|utility|function|instance|temporal)\b")
_END = re.compile(r"\}")
# pyAgrum leaves states such as [0;1.5[ unquoted, so a list ends only at ");".
_ATTRIBUTE = re.compile(
    rf'(\w++)\s*+=\s*+(\((?:[^"{{}})]++|{QUOTED}|\)(?!\s*+;))*+\)|(?:[^;"{{}}]++|"(?:[^"\\]++|\\.)*+")*+)\s*+;'
)
_WORD = re.compile(rf"{QUOTED}|\S+")
# pgmpy would take these for syntax, even between quotes, and decodes files as the locale says.
_UNSAFE_IN_LABEL = re.compile(r'["\\=]|node |potential|/[/*]|[^ -~]')
# The pixels from one node to the next in the editor.
_COLUMN, _ROW = 140, 100

type _Attributes = dict[str, str]


def parse_hugin(text: str, declared: Declarations) -> None:
    """Declare the variables and tables of a NET text."""
    scanner = Scanner(without_comments(text, r"%[^\n]*") if "%" in text else text)
    in_class = scanner.take(_CLASS)
    potentials = []
    while not (scanner.take(_END) if in_class else scanner.at_end()):
        line = scanner.line
        if node := scanner.take(_NODE):
            attributes = _attributes(scanner)
            properties = [f"{key} = {value}" for key, value in attributes.items()]
            declared.add_variable(unquote(node[1]), _states(attributes), properties, line)
        elif potential := scanner.take(_POTENTIAL):
            potentials.append((potential, _attributes(scanner), line))
        elif scanner.take(_NET):
            _attributes(scanner)
        elif not (in_class and scanner.take(_ATTRIBUTE)):
            if other := scanner.take(_OTHER_NODE):
                raise LineError(line, f"Only discrete chance nodes can be read, not {other[1]} nodes.")
            raise scanner.unexpected("a Hugin 'net', 'node' or 'potential' block")
    if not scanner.at_end():
        raise scanner.unexpected("the end of the file after its one class")
    for potential, attributes, line in potentials:
        name = unquote(potential[1])
        if "data" not in attributes:
            cause = "is an expression; save it as a table" if "model_data" in attributes else "has no data"
            raise LineError(line, f"The potential of {name!r} {cause}.")
        parents = _words((potential[2] or "").replace(",", " "))
        shape = declared.reserve_table(name, parents, line)
        weights = numbers(attributes["data"].replace("(", " ").replace(")", " "), prod(shape), name, line)
        declared.add_table(name, parents, _normalised(weights.reshape(shape)))


def _normalised(weights: Array) -> Array:
    """Hugin takes weights on any scale. Other rows are left to the checks of probabilities."""
    with np.errstate(all="ignore"):
        sums = weights.sum(axis=-1, keepdims=True)
        return np.where(
            (sums > 0) & (sums < np.inf) & (abs(sums - 1) > SUM_TOLERANCE), weights / sums, weights
        )


def _attributes(scanner: Scanner) -> _Attributes:
    attributes: _Attributes = {}
    while not scanner.take(_END):
        line = scanner.line
        attribute = scanner.expect(_ATTRIBUTE, "'name = value;' or '}'")
        if attribute[1] in ("states", "data") and attribute[1] in attributes:
            raise LineError(line, f"The block has a second {attribute[1]!r}.")
        attributes[attribute[1]] = attribute[2].strip()
    return attributes


def _states(attributes: _Attributes) -> list[str]:
    """A node's labels or, where Hugin left them blank, the values that they stand for."""
    labels = _words(attributes.get("states", ""))
    if any(labels):
        return labels
    subtype, values = attributes.get("subtype"), _words(attributes.get("state_values", ""))
    if subtype == "boolean":
        return ["false", "true"]
    if subtype == "interval":
        return [f"{lower} - {upper}" for lower, upper in pairwise(values)]
    return values or [str(index) for index in range(len(labels))]


def _words(text: str) -> list[str]:
    return [unquote(word) for word in _WORD.findall(text.removeprefix("(").removesuffix(")"))]


def _lines(records: Mapping[str, Record]) -> Iterator[str]:
    yield "net\n{\n  node_size = (100 40);\n}"
    last_row = max(record.cell[1] for record in records.values())
    for name, record in records.items():
        yield f"node {name}\n{{"
        yield f'  label = "{name if _UNSAFE_IN_LABEL.search(record.title) else record.title}";'
        yield f"  position = ({_COLUMN * record.cell[0]} {_ROW * (last_row - record.cell[1])});"
        yield '  states = ("' + '" "'.join(record.labels) + '");'
        if record.property:
            yield f'  {PROPERTY} = "{record.property}";'
        yield "}"
    for name, record in records.items():
        given = f" | {' '.join(record.parents)}" if record.parents else ""
        # Parentheses nest once for each parent, the last one innermost.
        groups = record.rows
        for parent in reversed(record.parents):
            size = len(records[parent].labels)
            groups = [f"({')\n    ('.join(groups[at : at + size])})" for at in range(0, len(groups), size)]
        yield f"potential ({name}{given})\n{{\n  data = ({groups[0]});\n}}"


_KEYWORDS = (
    "net|class|potential|data|experience|discrete|continuous|decision|utility|function|instance|temporal"
)
HUGIN = Writer(
    _lines,
    # pgmpy finds a new node after any name that ends in "node".
    names=Spelling(rf"(?a)(?!(?:{_KEYWORDS}|.*node)$)[A-Za-z_]\w*"),
    # pgmpy splits states at blanks and commas, even between quotes, and pyAgrum garbles all but ASCII.
    states=Spelling(r'(?!.*(?:[(),"\\]|/[/*]|data=))[!-~]+'),
)
