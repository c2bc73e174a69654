"""EPUBs made to order, and what `ffprobe` sees in an audiobook."""

import io
import json
import subprocess
import zipfile

import av
import numpy as np

CONTAINER = """<?xml version="1.0"?>
<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container" version="1.0">
<rootfiles><rootfile full-path="OPS/book.opf" media-type="application/oebps-package+xml"/></rootfiles>
</container>"""


def page(body):
    return (
        '<?xml version="1.0" encoding="utf-8"?><!DOCTYPE html>'
        '<html xmlns="http://www.w3.org/1999/xhtml" xmlns:epub="http://www.idpf.org/2007/ops">'
        f"<head><title>Head</title><style>p {{ margin: 0 }}</style><script/></head><body>{body}</body></html>"
    )


def picture():
    encoder = av.CodecContext.create("png", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 24, 32, "rgb24"
    return bytes(encoder.encode(av.VideoFrame.from_ndarray(np.full((32, 24, 3), 90, np.uint8)))[0])


def epub(bodies, contents=(), *, version=3, guide="", members=None, compression=zipfile.ZIP_DEFLATED):
    """`bodies` by file name; `contents` as (href, title). `members` adds files, or with None drops them."""
    items = "".join(
        f'<item id="i{index}" href="{name.replace(" ", "%20")}" media-type="application/xhtml+xml"/>'
        for index, name in enumerate(bodies)
    )
    files = {f"OPS/{name}": page(body) for name, body in bodies.items()}
    if version == 3:
        links = "".join(f'<li><a href="{href}"><span>{title}</span></a></li>' for href, title in contents)
        files["OPS/nav.xhtml"] = page(f'<nav epub:type="toc"><ol>{links}</ol></nav>{guide}')
        items += '<item id="nav" href="nav.xhtml" properties="nav"/>'
        items += '<item id="c" href="art/c.png" properties="cover-image"/>'
    else:
        points = "".join(
            f'<navPoint><navLabel><text>{title}</text></navLabel><content src="{href}"/></navPoint>'
            for href, title in contents
        )
        files["OPS/toc.ncx"] = (
            f'<ncx xmlns="http://www.daisy.org/z3986/2005/ncx/"><navMap>{points}</navMap></ncx>'
        )
        items += '<item id="ncx" href="toc.ncx" media-type="application/x-dtbncx+xml"/>'
        items += '<item id="c" href="art/c.png"/>'
    spine = "".join(f'<itemref idref="i{index}"/>' for index in range(len(bodies)))
    files["OPS/book.opf"] = f"""<package xmlns="http://www.idpf.org/2007/opf" version="{version}.0">
        <metadata xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:opf="http://www.idpf.org/2007/opf">
        <dc:title>Tide &amp; Lantern</dc:title><dc:creator>Anonymous</dc:creator>
        <dc:creator opf:role="ill">An Engraver</dc:creator>
        {'<meta name="cover" content="c"/>' * (version == 2)}
        </metadata><manifest>{items}</manifest><spine>{spine}</spine>
        <guide>{guide * (version == 2)}</guide></package>"""
    files |= {"META-INF/container.xml": CONTAINER, "OPS/art/c.png": picture(), **(members or {})}
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", compression) as archive:
        archive.writestr("mimetype", "application/epub+zip", zipfile.ZIP_STORED)
        for name, content in files.items():
            if content is not None:
                archive.writestr(name, content)
    return data.getvalue()


def probe(path):
    command = ["ffprobe", "-of", "json", "-show_chapters", "-show_format", "-show_streams", path]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def chapters(path):
    return [(each["tags"]["title"], each["start_time"], each["end_time"]) for each in probe(path)["chapters"]]
