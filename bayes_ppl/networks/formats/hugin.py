"""Reading Hugin's NET language, as Hugin, bnlearn, pgmpy and pyAgrum write it."""

import re
from itertools import pairwise

from bayes_ppl.networks.formats.declarations import Declarations, LineError
from bayes_ppl.networks.formats.scanner import QUOTED, Scanner, unquote, without_comments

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

type _Attributes = dict[str, str]


def parse_hugin(text: str, declared: Declarations) -> None:
    """Declare the variables and tables of a NET text."""
    scanner = Scanner(without_comments(text, r"%[^\n]*") if "%" in text else text)
    in_class = scanner.take(_CLASS)
    potentials = []
    while not (scanner.take(_END) if in_class else scanner.at_end()):
        line = scanner.line
        if node := scanner.take(_NODE):
            declared.add_variable(unquote(node[1]), _states(_attributes(scanner)), line)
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
        declared.add_listed_table(name, parents, attributes["data"].replace("(", " ").replace(")", " "), line)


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
