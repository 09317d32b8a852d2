"""Writes confirmed names into an XMP sidecar, as MWG face regions."""

import re
from collections.abc import Mapping, Sequence

from lxml import etree
from lxml.etree import _Element as Element

from personrec.errors import InputError
from personrec.photos import xmp
from personrec.photos.formats import blaming_the_file, open_image
from personrec.photos.metadata import Metadata, read_metadata
from personrec.photos.photo import NamedRegion
from personrec.photos.regions import lists_regions, named_faces, overlap, read_regions

_EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{xmp.NAMESPACES["rdf"]}"/></x:xmpmeta>
<?xpacket end="w"?>""".encode()

# The description by which a later export knows its own regions, and can withdraw them.
_OURS = "Confirmed in personrec"
# Low, because programs draw one face more or less tightly.
_SAME_TAG_IOU = 0.2
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_STRUCTURE = {"rdf:parseType": "Resource"}


def with_names(existing_sidecar: bytes | None, photo_bytes: bytes, regions: Sequence[NamedRegion]) -> bytes:
    """The sidecar with `regions` in place of those written here before, and all else kept.

    A name that another program already has on the same face is not repeated. Raises InputError for a photo
    or a sidecar that cannot be read, so that the caller overwrites nothing.
    """
    image = open_image(photo_bytes)
    with blaming_the_file():
        metadata = read_metadata(image)
    packet = existing_sidecar if existing_sidecar and existing_sidecar.strip() else _EMPTY
    rdf = xmp.parse(packet)
    if rdf is None:
        raise InputError("damaged_sidecar", "The existing sidecar is not readable XMP; mend or remove it.")

    withdrawn = _withdraw_ours(rdf)
    if not regions and not withdrawn:
        return packet
    if not lists_regions(rdf):
        # Readers prefer a sidecar's list, which would hide the names inside the photo.
        for region in read_regions(metadata):
            _add_face(rdf, metadata, region, {})
    theirs = named_faces(rdf, metadata.orientation)
    for region in regions:
        if not any(f.name == region.name and overlap(f.xyxy, region.xyxy) >= _SAME_TAG_IOU for f in theirs):
            _add_face(rdf, metadata, region, {"mwg-rs:Description": _OURS})
    return etree.tostring(rdf.getroottree(), encoding="utf-8") + b"\n"


def _withdraw_ours(rdf: Element) -> bool:
    listed = xmp.items(xmp.top_property(rdf, "mwg-rs:Regions"), "mwg-rs:RegionList")
    ours = [item for item in listed if xmp.text(item, "mwg-rs:Description") == _OURS]
    for item in ours:
        next(item.iterancestors()).remove(item)
    return bool(ours)


def _add_face(rdf: Element, metadata: Metadata, region: NamedRegion, extra: Mapping[str, str]) -> None:
    x1, y1, x2, y2 = metadata.orientation.inverse.turn_box(region.xyxy)
    area = {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2, "w": x2 - x1, "h": y2 - y1}
    item = _add(_region_bag(rdf, metadata), "rdf:li", _STRUCTURE)
    for name, value in {"mwg-rs:Name": region.name, "mwg-rs:Type": "Face", **extra}.items():
        _add(item, name).text = _NOT_XML.sub("\ufffd", value)
    numbers = {f"stArea:{key}": f"{value:.6f}" for key, value in area.items()}
    _add(item, "mwg-rs:Area", {**numbers, "stArea:unit": "normalized"})


def _region_bag(rdf: Element, metadata: Metadata) -> Element:
    """The array of MWG regions, made with whatever is missing above it."""
    regions = xmp.top_property(rdf, "mwg-rs:Regions")
    if regions is None:
        about = xmp.fields(rdf).get(xmp.tag("rdf:about"), "")  # It must be the same throughout a packet.
        regions = _add(_add(rdf, "rdf:Description", {"rdf:about": about}), "mwg-rs:Regions", _STRUCTURE)
    if len(regions) == 0:
        regions.set(xmp.tag("rdf:parseType"), "Resource")
    if xmp.child(regions, "mwg-rs:AppliedToDimensions") is None:
        width, height = metadata.orientation.inverse.turn_size(metadata.upright_size)
        size = {"stDim:w": str(width), "stDim:h": str(height), "stDim:unit": "pixel"}
        _add(xmp.fields(regions), "mwg-rs:AppliedToDimensions", size)
    region_list = xmp.child(regions, "mwg-rs:RegionList")
    if region_list is None:
        region_list = _add(xmp.fields(regions), "mwg-rs:RegionList")
    bag = region_list.find("*")
    return _add(region_list, "rdf:Bag") if bag is None else bag


def _add(parent: Element, name: str, attributes: Mapping[str, str] = {}) -> Element:
    prefixes = sorted({key.partition(":")[0] for key in (name, *attributes)})
    return etree.SubElement(
        parent,
        xmp.tag(name),
        {xmp.tag(key): value for key, value in attributes.items()},
        nsmap={prefix: xmp.NAMESPACES[prefix] for prefix in prefixes},
    )
