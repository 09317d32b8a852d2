"""Each limit is tried in a process that could not survive without it."""

import gzip
import struct
import subprocess
import sys
import zlib

import pytest
from PIL import Image

from personrec.photos.limits import MAX_FILE_BYTES
from tests.photos.pictures import encoded, scene

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the memory cap.")

SCRIPT = """
import resource, sys
from concurrent.futures import ThreadPoolExecutor
from personrec.errors import InputError
from personrec.photos.decode import decode
from personrec.photos.source import PhotoSource

cap_mib, root, *uris = sys.argv[1:]
source = PhotoSource([root])
resource.setrlimit(resource.RLIMIT_DATA, (int(cap_mib) << 20,) * 2)

def outcome(uri):
    try:
        photo = decode(source.fetch("u1", uri), 600, source.sidecar("u1", uri))
        return f"{photo.width}x{photo.height}"
    except InputError as error:
        return error.failure.reason

print(*ThreadPoolExecutor(4).map(outcome, uris))
"""


@pytest.fixture
def capped(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # Its buffers grow with the machine's cores.

    def outcomes(cap_mib, root, *uris):
        command = [sys.executable, "-c", SCRIPT, str(cap_mib), root, *uris]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()

    return outcomes


def png_claiming(width, height):
    png = encoded(scene(), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def tiff_claiming_tiles(side):
    tags = {256: 96, 257: 64, 258: 8, 259: 8, 262: 1, 322: side, 323: side, 324: 8, 325: 16}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)


def test_too_many_pixels_are_refused_from_the_header(capped, tmp_path):
    jpeg = encoded(scene())
    files = {
        "over.png": png_claiming(16_000, 16_000),
        "far-over.png": png_claiming(60_000, 60_000),
        "far-over.jpg": jpeg.replace(struct.pack(">HH", 64, 96), struct.pack(">HH", 60_000, 60_000), 1),
        "tile.tif": tiff_claiming_tiles(32_768),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    assert capped(300, tmp_path, *files) == ["too_many_pixels"] * len(files)


def test_a_200_megapixel_jpeg_is_never_held_at_full_size(capped, tmp_path):
    Image.new("L", (16_320, 12_240)).save(tmp_path / "p.jpg")
    assert capped(300, tmp_path, *["p.jpg"] * 4) == ["16320x12240"] * 4


def test_large_images_take_turns(capped, tmp_path):
    Image.new("RGBA", (10_000, 7_000)).save(tmp_path / "p.png", compress_level=1)  # 267 MiB when decoded.
    assert capped(600, tmp_path, *["p.png"] * 3) == ["10000x7000"] * 3


def test_a_200_megapixel_heic(capped, shared_photos):
    assert capped(2048, shared_photos / "formats/heif", "200MP.heic") == ["12240x16320"]


def test_a_huge_file_or_sidecar_is_not_read(capped, tmp_path):
    scene().save(tmp_path / "p.jpg")
    for name in ("huge.jpg", "p.xmp"):
        with (tmp_path / name).open("wb") as file:
            file.truncate(40 * MAX_FILE_BYTES)
    assert capped(200, tmp_path, "huge.jpg", "p.jpg") == ["file_too_large", "96x64"]


def test_an_entity_bomb_in_a_sidecar_is_not_expanded(capped, tmp_path):
    scene().save(tmp_path / "p.jpg")
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    (tmp_path / "p.xmp").write_text(f'<!DOCTYPE x [<!ENTITY e0 "ha">{entities}]><x a="&e10;">&e10;</x>')
    assert capped(200, tmp_path, "p.jpg") == ["96x64"]


def test_an_endless_download_is_cut_off(capped, site):
    def endless(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        while True:
            handler.wfile.write(bytes(1 << 20))

    site.routes["/p.jpg"] = endless
    assert capped(400, site.url, f"{site.url}/p.jpg") == ["file_too_large"]


def test_a_compression_bomb_is_cut_off(capped, site):
    deflater = zlib.compressobj(wbits=-15)
    megabyte = deflater.compress(bytes(1 << 20)) + deflater.flush(zlib.Z_FULL_FLUSH)
    bomb = gzip.compress(b"")[:10] + megabyte * 4096
    uri = site.serve("/p.jpg", body=bomb, headers={"Content-Encoding": "gzip"})
    assert capped(400, site.url, uri) == ["file_too_large"]
