"""XMP's structures, in whichever of RDF's spellings a program chose."""

from __future__ import annotations

from typing import TYPE_CHECKING

from personrec.photos.limits import MAX_XMP_BYTES

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "stArea": "http://ns.adobe.com/xmp/sType/Area#",
    "stDim": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
    "MP": "http://ns.microsoft.com/photo/1.2/",
    "MPRI": "http://ns.microsoft.com/photo/1.2/t/RegionInfo#",
    "MPReg": "http://ns.microsoft.com/photo/1.2/t/Region#",
}


def parse(packet: bytes) -> Element | None:
    """The rdf:RDF element, or None if the packet is broken, too large or has a DTD, which XMP forbids."""
    from lxml import etree  # Late, so that a photo without regions needs only Pillow.

    if len(packet) > MAX_XMP_BYTES:
        return None
    if packet.startswith((b"<", b"\xef\xbb\xbf")) and packet[1:2] != b"\0":
        packet = packet.rstrip(b"\0")  # Padding, unless the encoding is wider than UTF-8.
    try:
        root = etree.fromstring(packet.lstrip(), etree.XMLParser(resolve_entities=False, no_network=True))
    except etree.XMLSyntaxError:
        return None
    return None if root.getroottree().docinfo.internalDTD else next(root.iter(tag("rdf:RDF")), None)


def tag(name: str) -> str:
    """`prefix:local` in the form that lxml uses."""
    prefix, local = name.split(":")
    return f"{{{NAMESPACES[prefix]}}}{local}"


def fields(structure: Element) -> Element:
    """The element that holds a structure's fields: a nested rdf:Description if there is one."""
    return next(structure.iterchildren(tag("rdf:Description")), structure)


def child(structure: Element | None, name: str) -> Element | None:
    return None if structure is None else fields(structure).find(tag(name))


def text(structure: Element | None, name: str) -> str:
    """A simple field, written as an attribute or as an element. Empty if absent."""
    if structure is None:
        return ""
    return (fields(structure).get(tag(name)) or fields(structure).findtext(tag(name)) or "").strip()


def items(structure: Element | None, name: str) -> list[Element]:
    """The entries of a field that is a bag or a sequence."""
    array = child(structure, name)
    return [] if array is None else array.findall(f"*/{tag('rdf:li')}")


def top_property(rdf: Element, name: str) -> Element | None:
    return rdf.find(f"*/{tag(name)}")
