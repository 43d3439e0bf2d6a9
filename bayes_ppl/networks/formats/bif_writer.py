"""Writing the Bayesian Interchange Format."""

import re
from collections.abc import Iterator
from itertools import product

from bayes_ppl.networks.formats.scanner import quote
from bayes_ppl.networks.formats.state_types import labels_and_properties
from bayes_ppl.networks.nodes import Nodes

_NEEDS_QUOTES = re.compile(r'^$|[\s,;|"(){}\x00-\x1f]|/[/*]')


def bif_lines(nodes: Nodes) -> Iterator[str]:
    """The lines of a network's BIF file, in the layout of the bnlearn repository."""
    yield "network unknown {\n}"
    states = {}
    for node in nodes.values():
        labels, properties = labels_and_properties(node)
        states[node.name] = [_word(label) for label in labels]
        yield f"variable {_word(node.name)} {{"
        yield f"  type discrete [ {len(labels)} ] {{ {', '.join(states[node.name])} }};"
        yield from (f"  property {text};" for text in properties)
        yield "}"
    for node in nodes.values():
        given = f" | {', '.join(map(_word, node.parents))}" if node.parents else ""
        yield f"probability ( {_word(node.name)}{given} ) {{"
        conditions = product(*(states[parent] for parent in node.parents))
        for condition, row in zip(conditions, node.table.reshape(-1, len(node.states)), strict=True):
            start = f"({', '.join(condition)})" if condition else "table"
            yield f"  {start} {', '.join(map(repr, row.tolist()))};"
        yield "}"


def _word(text: str) -> str:
    # Other readers keep quotes as part of a name, so use them only where they are needed.
    return quote(text) if _NEEDS_QUOTES.search(text) else text
