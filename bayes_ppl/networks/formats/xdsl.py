"""GeNIe's XDSL."""

import re
from collections.abc import Iterator, Mapping
from html import escape
from math import prod

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import unknown_name
from bayes_ppl.networks.formats.declarations import Declarations, LineError, numbers
from bayes_ppl.networks.formats.records import PROPERTY, Record, Writer
from bayes_ppl.networks.formats.spelling import Spelling
from bayes_ppl.networks.formats.xml_tree import Element
from bayes_ppl.networks.nodes import SUM_TOLERANCE

_KINDS = ("cpt", "deterministic", "noisymax")
# The last version of pyAgrum that is known to write tables in its own order.
_LAST_KNOWN_AGRUM = (3, 3)
# The pixels from one node to the next in the editor, and those of a node.
_COLUMN, _ROW, _WIDTH, _HEIGHT = 140, 100, 100, 40


def parse_xdsl(root: Element, declared: Declarations) -> None:
    """Declare the variables and tables under a ``<smile>`` element."""
    elements = root.one("nodes").children
    for element in elements:
        _require_supported(element)
        properties = [f'{item.attributes.get("id")} = "{item.text}"' for item in element.all("property")]
        declared.add_variable(element.attribute("id"), _states(element), properties, element.line)
    for dynamic in root.all("dynamic"):
        if dynamic.children:
            raise LineError(dynamic.line, "A dynamic network cannot be read; unroll it in GeNIe first.")
    first_parent_fastest = _written_by_agrum(root)
    for element in elements:
        name, parents = element.attribute("id"), _parents(element)
        shape = declared.reserve_table(name, parents, element.line)
        if element.tag == "deterministic":
            table = _deterministic(element, shape)
        elif element.tag == "noisymax":
            table = _noisy_max(element, shape)
        else:
            table = _listed(element, shape, first_parent_fastest)
        declared.add_table(name, parents, table)


def _require_supported(element: Element) -> None:
    if element.tag not in _KINDS:
        raise LineError(
            element.line,
            f"{element.attributes.get('id')!r} is a <{element.tag}> node; "
            f"only {', '.join(_KINDS)} nodes can be read.",
        )


def _states(element: Element) -> list[str]:
    return [state.attribute("id") for state in element.all("state")]


def _parents(element: Element) -> list[str]:
    return [parent for listed in element.all("parents") for parent in listed.text.split()]


def _written_by_agrum(root: Element) -> bool:
    """pyAgrum lists tables with the first parent varying fastest, against the format, and signs its files."""
    for editor in (editor for extensions in root.all("extensions") for editor in extensions.all("genie")):
        if signature := re.match(r"aGrUM (\d{1,9})\.(\d{1,9})", editor.attributes.get("app", "")):
            several_parents = any(len(_parents(element)) > 1 for element in root.one("nodes").children)
            if several_parents and tuple(map(int, signature.groups())) > _LAST_KNOWN_AGRUM:
                raise LineError(
                    editor.line,
                    f"How {signature[0]} orders XDSL tables is not known; save the network as BIF.",
                )
            return True
    return False


def _numbers_in(element: Element, tag: str, count: int) -> Array:
    listed = element.one(tag)
    return numbers(listed.text, count, element.attribute("id"), listed.line)


def _listed(element: Element, shape: tuple[int, ...], first_parent_fastest: bool) -> Array:
    values = _numbers_in(element, "probabilities", prod(shape))
    if first_parent_fastest:
        return np.moveaxis(values.reshape((shape[-1], *shape[:-1]), order="F"), 0, -1)
    return values.reshape(shape)


def _deterministic(element: Element, shape: tuple[int, ...]) -> Array:
    name, listed = element.attribute("id"), element.one("resultingstates")
    outcomes, rows = listed.text.split(), prod(shape[:-1])
    if len(outcomes) != rows:
        raise LineError(listed.line, f"Expected {rows} resulting states of {name!r}, found {len(outcomes)}.")
    positions = {state: index for index, state in enumerate(_states(element))}
    table = np.zeros((rows, shape[-1]))
    for row, outcome in enumerate(outcomes):
        if outcome not in positions:
            raise LineError(listed.line, unknown_name(f"state of {name!r}:", outcome, positions))
        table[row, positions[outcome]] = 1
    return table.reshape(shape)


def _noisy_max(element: Element, shape: tuple[int, ...]) -> Array:
    """Each parent and the leak propose a state independently, and the earliest in the list wins.

    The parameters hold a row for each state of each parent, in the order of ``strengths``, then the leak's.
    """
    from bayes_ppl.networks.noisy import noisy_max_table  # It imports pandas, which is slow to load.

    *sizes, width = shape
    name = element.attribute("id")
    rows = _numbers_in(element, "parameters", (sum(sizes) + 1) * width).reshape(-1, width)
    if not (rows.min() >= 0 and np.allclose(rows.sum(axis=1), 1, atol=SUM_TOLERANCE)):
        raise LineError(element.line, f"The noisy-MAX parameters of {name!r} are not distributions.")
    rows /= rows.sum(axis=1, keepdims=True)
    strengths = _numbers_in(element, "strengths", sum(sizes)) if sizes else np.empty(0)
    effects = []
    for end, size in zip(np.cumsum(sizes), sizes, strict=True):
        order = strengths[end - size : end]
        if sorted(order) != list(range(size)):
            raise LineError(element.line, f"The strengths of {name!r} do not order its parents' states.")
        effects.append(rows[end - size : end][np.argsort(order)])
    return noisy_max_table(effects, leak=rows[-1])


def _lines(records: Mapping[str, Record]) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<smile version="1.0" id="unknown">\n<nodes>'
    for name, record in records.items():
        yield f'<cpt id="{name}">'
        yield from (f'  <state id="{label}" />' for label in record.labels)
        if record.parents:
            yield f"  <parents>{' '.join(record.parents)}</parents>"
        yield f"  <probabilities>{' '.join(record.rows)}</probabilities>"
        if record.property:
            yield f'  <property id="{PROPERTY}">{record.property}</property>'
        yield "</cpt>"
    yield '</nodes>\n<extensions>\n<genie version="1.0" app="bayes_ppl" name="unknown">'
    for name, record in records.items():
        left, top = _COLUMN * record.cell[0], _ROW * record.cell[1]
        yield f'<node id="{name}">\n  <name>{escape(record.title, quote=False)}</name>'
        yield '  <interior color="e5f6f7" />\n  <outline color="000080" />'
        yield '  <font color="000000" name="Arial" size="8" />'
        yield f"  <position>{left} {top} {left + _WIDTH} {top + _HEIGHT}</position>\n</node>"
    yield "</genie>\n</extensions>\n</smile>"


_ID = Spelling(r"[A-Za-z][A-Za-z0-9_]*")
XDSL = Writer(_lines, names=_ID, states=_ID, parents_first=True)
