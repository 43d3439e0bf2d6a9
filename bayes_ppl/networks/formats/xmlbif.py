"""Reading and writing XMLBIF 0.3."""

import re
from collections.abc import Iterator
from html import escape

from bayes_ppl.errors import InputError
from bayes_ppl.networks.formats.declarations import Declarations, LineError
from bayes_ppl.networks.formats.state_types import labels_and_properties, typed_states
from bayes_ppl.networks.formats.xml_tree import Element
from bayes_ppl.networks.nodes import Nodes

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def parse_xmlbif(root: Element, declared: Declarations) -> None:
    """Declare the variables and tables under a ``<BIF>`` element."""
    network = root.one("network")
    for variable in network.all("variable"):
        name, kind = variable.one("name").text, variable.attributes.get("type", "nature")
        if kind.lower() in ("decision", "utility"):
            raise LineError(variable.line, f"Only chance nodes can be read; {name!r} is a {kind} node.")
        labels = [outcome.text for outcome in variable.all("outcome")]
        properties = [note.text for note in variable.all("property")]
        declared.add_variable(name, typed_states(labels, properties, variable.line), variable.line)
    for definition in network.all("definition"):
        parents = [given.text for given in definition.all("given")]
        declared.add_listed_table(
            definition.one("for").text, parents, definition.one("table").text, definition.line
        )


def xmlbif_lines(nodes: Nodes) -> Iterator[str]:
    """The lines of a network's XMLBIF file."""
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<BIF VERSION="0.3">\n<NETWORK>\n<NAME>unknown</NAME>'
    for node in nodes.values():
        labels, properties = labels_and_properties(node)
        yield '<VARIABLE TYPE="nature">'
        yield _element("NAME", node.name)
        yield from (_element("OUTCOME", label) for label in labels)
        yield from (_element("PROPERTY", text) for text in properties)
        yield "</VARIABLE>"
    for node in nodes.values():
        yield "<DEFINITION>"
        yield _element("FOR", node.name)
        yield from (_element("GIVEN", parent) for parent in node.parents)
        yield "  <TABLE>"
        for row in node.table.reshape(-1, len(node.states)):
            yield "    " + " ".join(map(repr, row.tolist()))
        yield "  </TABLE>\n</DEFINITION>"
    yield "</NETWORK>\n</BIF>"


def _element(tag: str, text: str) -> str:
    if _NOT_IN_XML.search(text):
        raise InputError(f"XML cannot hold the control character in {text!r}; write a .bif file instead.")
    keep_blanks = ' xml:space="preserve"' if text != text.strip() else ""
    content = escape(text, quote=False).replace("\r", "&#13;")
    return f"  <{tag}{keep_blanks}>{content}</{tag}>"
