"""An XML tree whose elements know their line."""

from dataclasses import dataclass, field
from xml.parsers import expat

from bayes_ppl.networks.formats.declarations import LineError


@dataclass(slots=True)
class Element:
    """An element, with its tag and attribute names in lower case."""

    tag: str
    attributes: dict[str, str]
    line: int
    children: list["Element"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        text = "".join(self.pieces)
        return text if self.attributes.get("xml:space") == "preserve" else text.strip()

    def all(self, tag: str) -> list["Element"]:
        return [child for child in self.children if child.tag == tag]

    def one(self, tag: str) -> "Element":
        found = self.all(tag)
        if len(found) != 1:
            raise LineError(self.line, f"Expected one <{tag}> in <{self.tag}>, found {len(found)}.")
        return found[0]

    def attribute(self, name: str) -> str:
        if name not in self.attributes:
            raise LineError(self.line, f"<{self.tag}> has no {name!r} attribute.")
        return self.attributes[name]


def parse_xml(document: str | bytes) -> Element:
    """Parse a document and return its root. Bytes are decoded as the document declares."""
    parser = expat.ParserCreate()
    open_elements = [Element("", {}, 0)]

    def start(tag: str, attributes: dict[str, str]) -> None:
        lowered = {name.lower(): value for name, value in attributes.items()}
        element = Element(tag.lower(), lowered, parser.CurrentLineNumber)
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def refuse_entity(*_: object) -> None:
        # Entities can expand without bound or stand for other files, and no network editor writes them.
        raise LineError(parser.CurrentLineNumber, "XML entities are not accepted.")

    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.CharacterDataHandler = lambda text: open_elements[-1].pieces.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(document, True)
    except expat.ExpatError as error:
        hint = " If the file is not in the encoding that it declares, give its encoding."
        invalid_token = expat.ErrorString(error.code) == expat.errors.XML_ERROR_INVALID_TOKEN
        raise LineError(
            error.lineno, f"Not valid XML: {expat.ErrorString(error.code)}.{hint if invalid_token else ''}"
        ) from None
    except LineError:
        raise
    except (LookupError, ValueError) as error:
        raise LineError(1, f"The declared encoding cannot be used ({error}); give the encoding.") from None
    return open_elements[0].children[0]
