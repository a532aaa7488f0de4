"""Office files, and QR codes as they come in screenshots and PDFs."""

import base64
import io
import zipfile

import zxingcpp
from PIL import Image, ImageDraw, ImageOps

from tests.support.made_mail import message

_OOXML = "http://schemas.openxmlformats.org"
_RELATION = f"{_OOXML}/officeDocument/2006/relationships"
_NAMES = (
    f'xmlns:r="{_RELATION}" xmlns:w="{_OOXML}/wordprocessingml/2006/main" '
    f'xmlns:a="{_OOXML}/drawingml/2006/main" xmlns:p="{_OOXML}/presentationml/2006/main"'
)


def carrying_all(files):
    head = "--b\nContent-Type: application/octet-stream\nContent-Transfer-Encoding: base64\n\n"
    body = "".join(head + base64.encodebytes(data).decode() for data in files)
    return message(f"{body}--b--\n", kind="multipart/mixed; boundary=b")


def _archive(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def _relations(**targets):
    rows = "".join(
        f'<Relationship Id="{name}" Type="{_RELATION}/{name}" Target="{target}"'
        + (' TargetMode="External"/>' if name == "hyperlink" else "/>")
        for name, target in targets.items()
    )
    return f'<Relationships xmlns="{_OOXML}/package/2006/relationships">{rows}</Relationships>'


def _package(main, members):
    types = f'<Types xmlns="{_OOXML}/package/2006/content-types"/>'
    return _archive(
        members | {"[Content_Types].xml": types, "_rels/.rels": _relations(officeDocument=main)}
    )


def docx(text, link="", picture=b""):
    run = f"<w:r><w:t>{text}</w:t></w:r>"
    if link:
        run = f'<w:hyperlink r:id="hyperlink">{run}</w:hyperlink>'
    if picture:
        run += '<w:r><w:drawing><a:blip r:embed="image"/></w:drawing></w:r>'
    body = f"<w:body><w:tbl><w:tr><w:tc><w:p>{run}</w:p></w:tc></w:tr></w:tbl></w:body>"
    members = {
        "word/document.xml": f"<w:document {_NAMES}>{body}</w:document>",
        "word/_rels/document.xml.rels": _relations(hyperlink=link, image="a.png"),
        "word/a.png": picture,
    }
    return _package("word/document.xml", members)


def xlsx(text):
    names = f'xmlns="{_OOXML}/spreadsheetml/2006/main" {_NAMES}'
    sheet = '<sheet name="A" sheetId="1" r:id="worksheet"/>'
    row = f'<row r="1"><c r="A1" t="inlineStr"><is><t>{text}</t></is></c></row>'
    members = {
        "xl/workbook.xml": f"<workbook {names}><sheets>{sheet}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": _relations(worksheet="a.xml"),
        "xl/a.xml": f"<worksheet {names}><sheetData>{row}</sheetData></worksheet>",
    }
    return _package("xl/workbook.xml", members)


def pptx(text):
    slides = '<p:sldIdLst><p:sldId id="256" r:id="slide"/></p:sldIdLst>'
    shape = f"<p:sp><p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp>"
    members = {
        "ppt/presentation.xml": f"<p:presentation {_NAMES}>{slides}</p:presentation>",
        "ppt/_rels/presentation.xml.rels": _relations(slide="a.xml"),
        "ppt/a.xml": f"<p:sld {_NAMES}><p:cSld><p:spTree>{shape}</p:spTree></p:cSld></p:sld>",
    }
    return _package("ppt/presentation.xml", members)


def odt(text):
    urn = "urn:oasis:names:tc:opendocument:xmlns"
    content = (
        f'<o:document-content xmlns:o="{urn}:office:1.0" xmlns:t="{urn}:text:1.0">'
        f"<o:body><o:text><t:p>{text}</t:p></o:text></o:body></o:document-content>"
    )
    return _archive({"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": content})


def rtf(text):
    return b"{\\rtf1\\ansi\\deff0 %s\\par}" % text.encode()


def squares(text):
    """A QR code with one pixel to the square, and its margin."""
    code = zxingcpp.create_barcode(text, zxingcpp.BarcodeFormat.QRCode)
    return Image.fromarray(zxingcpp.write_barcode_to_image(code, scale=1))


def screenshot(text, size, side, angle=0, dark=False):
    """Lines of words, and among them a QR code that is `side` pixels wide."""
    screen = Image.new("L", size, "white")
    for top in range(0, size[1], 40):
        ImageDraw.Draw(screen).text((20, top), "Scan this to keep your account. " * 3, font_size=20)
    code = squares(text).resize((1000, 1000), Image.Resampling.NEAREST)
    code = code.rotate(angle, expand=True, fillcolor="white")
    side = side * code.width // 1000
    screen.paste(code.resize((side, side)), (size[0] // 3, size[1] // 8))
    return ImageOps.invert(screen) if dark else screen


def drawn_code(text, way, side=70):
    """What draws a QR code that is `side` points wide on a page of a PDF."""
    code = squares(text)
    n = code.width
    dark = [(x, n - 1 - y) for y in range(n) for x in range(n) if not code.getpixel((x, y))]
    picture = b"%d 0 0 %d 0 0 cm BI/W %d/H %d/BPC 8/CS/G/F/AHx ID %%s> EI" % (n, n, n, n)
    shapes = {
        "image": picture % code.tobytes().hex().encode(),
        "squares": b"".join(b"%d %d 1 1 re f " % at for at in dark),
        "path": b"".join(b"%d %d 1 1 re " % at for at in dark) + b"f",
        "light": b"-99 -99 300 300 re f 1 g " + b"".join(b"%d %d 1 1 re " % a for a in dark) + b"f",
    }
    return b"q %f 0 0 %f 400 90 cm %s Q" % (side / n, side / n, shapes[way])
