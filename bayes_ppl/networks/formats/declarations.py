"""What a network file declares, collected with the line of each declaration."""

import re
from collections.abc import Iterable, Sequence
from math import prod

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.networks.formats.records import Contents, JsonObject, read_property, restored
from bayes_ppl.networks.nodes import Node, TableError, validated

# A table has an axis for each parent, and NumPy allows 64 axes.
MAX_PARENTS = 60


class LineError(InputError):
    """A fault at one line of a network file."""

    def __init__(self, line: int, cause: object) -> None:
        super().__init__(f"line {line}: {cause}")
        self.cause = cause


class Declarations:
    """The variables and tables of one file. Declare every variable before the first table."""

    def __init__(self, size_limit: int) -> None:
        self._size_limit = size_limit
        self._table_bytes = 0
        self._states: dict[str, tuple[str, ...]] = {}
        self._properties: dict[str, JsonObject] = {}
        self._nodes: dict[str, Node] = {}
        self._lines: dict[str, int] = {}

    def add_variable(self, name: str, states: Sequence[str], properties: Iterable[str], line: int) -> None:
        if name in self._states:
            raise LineError(line, f"The variable {name!r} is declared twice.")
        if not states:
            raise LineError(line, f"The variable {name!r} has no states.")
        if len(set(states)) < len(states):
            raise LineError(line, f"The variable {name!r} lists a state more than once.")
        try:
            self._properties[name] = read_property(states, properties)
        except InputError as error:
            raise LineError(line, error) from None
        self._states[name] = tuple(states)
        self._lines[name] = line

    def reserve_table(self, name: str, parents: Sequence[str], line: int) -> tuple[int, ...]:
        """Check a table's heading and size before it is built, and return its shape."""
        for member in (name, *parents):
            if member not in self._states:
                raise LineError(line, unknown_name("variable", member, self._states))
        if name in self._nodes:
            raise LineError(line, f"The variable {name!r} has a second table.")
        if len({name, *parents}) <= len(parents):
            raise LineError(line, f"The table of {name!r} names a variable twice.")
        if len(parents) > MAX_PARENTS:
            raise LineError(line, f"{name!r} has {len(parents)} parents; the limit is {MAX_PARENTS}.")
        shape = tuple(len(self._states[member]) for member in (*parents, name))
        self._table_bytes += np.dtype(float).itemsize * prod(shape)
        if self._table_bytes > self._size_limit:
            raise LineError(
                line,
                f"With {name!r} the tables need {self._table_bytes:,} bytes, "
                f"over size_limit={self._size_limit:,}.",
            )
        self._lines[name] = line
        return shape

    def add_table(self, name: str, parents: Sequence[str], table: Array) -> None:
        self._nodes[name] = Node(name, self._states[name], tuple(parents), table)

    def contents(self) -> Contents:
        """The validated network, with what our own properties add to it."""
        if not self._states:
            raise LineError(1, "The file declares no variables.")
        for name in self._states:
            if name not in self._nodes:
                raise LineError(self._lines[name], f"The variable {name!r} has no probabilities.")
        try:
            nodes = validated(self._nodes[name] for name in self._states)
        except TableError as error:
            raise LineError(self._lines[error.name], error) from None
        return restored(nodes, self._properties)


def numbers(text: str, count: int, name: str, line: int) -> Array:
    """Read exactly ``count`` probabilities of ``name``, separated by blanks or commas."""
    row = text.replace(",", " ").replace("\n", " ").strip()
    try:
        # Unlike fromstring, loadtxt refuses a stray letter in every version of NumPy.
        values = np.loadtxt([row], comments=None, ndmin=1) if row else np.empty(0)
    except ValueError:
        words = (word.group() for word in re.finditer(r"[^\s,]+", text, re.ASCII))
        wrong = next((word for word in words if not _is_number(word)), text)
        raise LineError(line, f"Expected a probability of {name!r}, found {wrong[:30]!r}.") from None
    if len(values) != count:
        hint = " Decimals take a point, not a comma." if re.search(r"\b0,\d+\s", text + " ") else ""
        raise LineError(line, f"Expected {count} probabilities of {name!r}, found {len(values)}.{hint}")
    return values


def _is_number(word: str) -> bool:
    return re.fullmatch(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", word, re.ASCII) is not None
