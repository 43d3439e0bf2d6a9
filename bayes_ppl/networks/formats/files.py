"""Reading a network file in whichever format it has, and writing one in the format that its name asks for."""

import gzip
import re
from pathlib import Path

from bayes_ppl.errors import InputError
from bayes_ppl.files import PathLike, replacing
from bayes_ppl.networks.formats.bif import BIF, parse_bif
from bayes_ppl.networks.formats.declarations import Declarations, LineError
from bayes_ppl.networks.formats.hugin import HUGIN, parse_hugin
from bayes_ppl.networks.formats.records import Contents, Extras, as_records
from bayes_ppl.networks.formats.xdsl import XDSL, parse_xdsl
from bayes_ppl.networks.formats.xml_tree import parse_xml
from bayes_ppl.networks.formats.xmlbif import XMLBIF, parse_xmlbif
from bayes_ppl.networks.nodes import Nodes
from bayes_ppl.tables.text import decode_text, read_bytes

#: The most bytes that a file may hold once unpacked, and the most that its tables may take in memory.
SIZE_LIMIT = 128 * 2**20

# A "<" after any byte-order mark; the zero bytes are those of UTF-16.
_XML_START = re.compile(rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*<")
_HUGIN_START = re.compile(r"\s*(?:%|(?:net|class|node|discrete|continuous|potential)\b)")
_XML_PARSERS = {"bif": parse_xmlbif, "smile": parse_xdsl}
_WRITERS = {".bif": BIF, ".xmlbif": XMLBIF, ".bifxml": XMLBIF, ".xml": XMLBIF, ".net": HUGIN, ".xdsl": XDSL}

# Formats that we do not read, by a pattern of their text or, for binary ones, by their suffix.
_OTHER_TEXT_FORMATS = {
    "the XMLBIF of old JavaBayes (before version 0.3)": rb"<\?XML VERSION|(?i:<probability>\s*<for>)",
    "Microsoft's DSC format": rb"^belief\s+network\b",
    "Microsoft's XBN format": rb"<ANALYSISNOTEBOOK\b",
    "Netica's DNE format": rb"~->\[DNET|^bnet\s+\w+\s*\{",
    "the UAI format": rb"^(?:BAYES|MARKOV)\s+\d",
    "GeNIe's old DSL format": rb"\bnet\s+\w+\s*\{\s*HEADER\s*=",
    "OpenMarkov's ProbModelXML": rb"<ProbModelXML\b",
}
_OTHER_BINARY_FORMATS = {
    ".neta": "Netica's binary format",
    ".hkb": "Hugin's binary format",
    ".xbl": "BayesiaLab's format",
    **dict.fromkeys([".rds", ".rda", ".rdata"], "R's own format"),
}


def read_contents(path: PathLike, *, encoding: str | None = None, size_limit: int = SIZE_LIMIT) -> Contents:
    """Read a BIF, XMLBIF, NET or XDSL file, gzipped or not.

    The format is told by the content. ``encoding`` defaults to UTF-8, or to what an XML file declares.
    """
    too_large = InputError(f"{path} holds more than size_limit={size_limit:,} bytes.")
    content = read_bytes(path, size_limit, too_large)
    try:
        return parse_contents(content, encoding, size_limit)
    except InputError as error:
        if other := _other_format(path, content):
            raise InputError(
                f"{path} is in {other}, which bayes_ppl does not read. "
                "Save the network as BIF, XMLBIF 0.3, Hugin NET or GeNIe XDSL."
            ) from None
        raise InputError(f"{path}: {error}") from None


def parse_contents(content: bytes, encoding: str | None = None, size_limit: int = SIZE_LIMIT) -> Contents:
    """Parse the bytes of a network file."""
    declared = Declarations(size_limit)
    if _XML_START.match(content):
        # pyAgrum 1.17 to 2.2 writes this comment with too few hyphens.
        content = re.sub(rb"<!- OUTCOME are not used in pyAgrum[^>]*>", b"", content)
        root = parse_xml(content if encoding is None else _decoded(content, encoding))
        if root.tag not in _XML_PARSERS:
            raise LineError(root.line, f"Expected <BIF> (XMLBIF) or <smile> (XDSL), found <{root.tag}>.")
        _XML_PARSERS[root.tag](root, declared)
    else:
        text = _decoded(content, encoding)
        (parse_hugin if _HUGIN_START.match(text) else parse_bif)(text, declared)
    return declared.contents()


def write_contents(nodes: Nodes, extras: Extras, path: PathLike) -> None:
    """Write the format that the name ends in; ``.gz`` after that compresses the file."""
    name = Path(path).name.lower()
    writer = _WRITERS.get(Path(name.removesuffix(".gz")).suffix)
    if writer is None:
        raise InputError(
            f"Cannot write {path}: the name must end in {', '.join(_WRITERS)}, one of these and .gz, or .nc."
        )
    text = "\n".join([*writer.lines(as_records(nodes, extras, writer)), ""])
    with replacing(path) as scratch:
        scratch.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())


def _other_format(path: PathLike, content: bytes) -> str | None:
    text = content.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")  # As ASCII, even from UTF-16.
    found = (name for name, mark in _OTHER_TEXT_FORMATS.items() if re.search(mark, text, re.MULTILINE))
    return next(found, _OTHER_BINARY_FORMATS.get(Path(path).suffix.lower()))


def _decoded(content: bytes, encoding: str | None) -> str:
    text = decode_text(content, "The file", encoding)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
