"""XMLBIF 0.3."""

from collections.abc import Iterator, Mapping
from html import escape
from math import prod

from bayes_ppl.networks.formats.declarations import Declarations, LineError, numbers
from bayes_ppl.networks.formats.records import PROPERTY, Record, Writer
from bayes_ppl.networks.formats.spelling import XML_TEXT
from bayes_ppl.networks.formats.xml_tree import Element


def parse_xmlbif(root: Element, declared: Declarations) -> None:
    """Declare the variables and tables under a ``<BIF>`` element."""
    network = root.one("network")
    for variable in network.all("variable"):
        name, kind = variable.one("name").text, variable.attributes.get("type", "nature")
        if kind.lower() in ("decision", "utility"):
            raise LineError(variable.line, f"Only chance nodes can be read; {name!r} is a {kind} node.")
        labels = [outcome.text for outcome in variable.all("outcome")]
        properties = [element.text for element in variable.all("property")]
        declared.add_variable(name, labels, properties, variable.line)
    for definition in network.all("definition"):
        name, parents = definition.one("for").text, [given.text for given in definition.all("given")]
        shape = declared.reserve_table(name, parents, definition.line)
        values = numbers(definition.one("table").text, prod(shape), name, definition.line)
        declared.add_table(name, parents, values.reshape(shape))


def _lines(records: Mapping[str, Record]) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<BIF VERSION="0.3">\n<NETWORK>\n<NAME>unknown</NAME>'
    for name, record in records.items():
        yield '<VARIABLE TYPE="nature">'
        yield _element("NAME", name)
        yield from (_element("OUTCOME", label) for label in record.labels)
        if record.property:
            yield _element("PROPERTY", f'{PROPERTY} = "{record.property}"')
        yield "</VARIABLE>"
    for name, record in records.items():
        yield "<DEFINITION>"
        yield _element("FOR", name)
        yield from (_element("GIVEN", parent) for parent in record.parents)
        yield "\n    ".join(["  <TABLE>", *record.rows])
        yield "  </TABLE>\n</DEFINITION>"
    yield "</NETWORK>\n</BIF>"


def _element(tag: str, text: str) -> str:
    return f"  <{tag}>{escape(text, quote=False)}</{tag}>"


XMLBIF = Writer(_lines, names=XML_TEXT, states=XML_TEXT)
