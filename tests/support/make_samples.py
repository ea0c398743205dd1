"""Writes documents and images into the present folder. Debian's Python runs this."""

import datetime
import random
import zipfile
from pathlib import Path

import docx
import openpyxl
from odf import opendocument, table, text
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from PIL import Image, ImageDraw, ImageFont
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfgen.canvas import Canvas

OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def make_images():
    words = Image.new("L", (900, 200), "white")
    font = ImageFont.truetype("/usr/share/fonts/truetype/wqy/wqy-microhei.ttc", 60)
    ImageDraw.Draw(words).text((40, 60), "Invoice total 4821", font=font)
    words.save("words.jpg", "PNG")
    words.save("words.bmp")
    words.save("scan.pdf", save_all=True, append_images=[words] * 4)
    words.save("fax.tiff", save_all=True, append_images=[words.rotate(180)])
    Image.new("RGBA", (64, 64)).save("clear.png")
    Image.new("L", (600, 4000), "white").save("long.png")
    Image.new("I;16", (40, 40), 30000).save("deep.png")
    Image.new("CMYK", (40, 40)).save("print.jpg")
    Image.new("P", (1, 1)).save("dot.gif")
    Path("torn.png").write_bytes(Path("clear.png").read_bytes()[:20])
    # A phone stores a portrait on its side. This one's top is black.
    noise = random.Random(1).randbytes(3000 * 2000)
    photo = Image.frombytes("L", (3000, 2000), noise)
    photo.paste(0, (0, 0, 500, 2000))
    exif = Image.Exif()
    exif[0x112] = 6
    photo.save("photo.jpg", quality=100, exif=exif)


def make_pdfs():
    report = Canvas("report", pageCompression=0)
    for page in range(1, 41):
        for line in range(30):
            report.drawString(50, 800 - 20 * line, f"Page {page} line {line} of the annual report")
        report.showPage()
    report.save()
    registerFont(UnicodeCIDFont("STSong-Light"))
    invoice = Canvas("invoice.pdf", initialFontName="STSong-Light")
    invoice.drawString(50, 50, "发票金额")
    invoice.save()
    locked = Canvas("locked.pdf", encrypt="secret")
    locked.drawString(50, 50, "Hidden")
    locked.save()
    Path("torn.pdf").write_bytes(Path("report").read_bytes()[:300])


def make_word():
    letter = docx.Document()
    letter.add_heading("合同", 1)
    for clause in ("Pay in EUR", "Deliver by May"):
        letter.add_paragraph(clause, style="List Number")
    for row, cells in zip(
        letter.add_table(2, 2).rows, (("Item", "Price"), ("a|b", "9")), strict=True
    ):
        row.cells[0].text, row.cells[1].text = cells
    letter.sections[0].footer.paragraphs[0].text = "Draft"
    letter.save("letter.docx")
    Path("torn.docx").write_bytes(Path("letter.docx").read_bytes()[:5000])
    terms = docx.Document()
    terms.add_paragraph("Pay", style="List Number")
    boxed = terms.add_table(1, 1).cell(0, 0).paragraphs[0]
    boxed.text, boxed.style = "Deliver", "List Number"
    terms.add_paragraph("Insure", style="List Number")
    terms.save("terms.docx")
    long = docx.Document()
    long.add_paragraph("".join(f"第{number}句。" for number in range(6000)))
    long.save("long.docx")


def make_workbooks():
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "销售"
    sheet.append(["Day", "At", "Time", "Share", "Sum"])
    day, moment = datetime.date(2024, 2, 29), datetime.datetime(2024, 3, 1, 9, 30)
    sheet.append([day, moment, datetime.time(14, 5), 0.125, "=D2*2"])
    sheet["D2"].number_format = "0.0%"
    sheet["A4"], sheet["C4"], sheet["D4"], sheet["E4"] = 45352, 0.1 + 0.2, True, 12
    sheet["A4"].number_format = 'yyyy"年"m"月"d"日"'
    sheet["E4"].number_format = '0 "days"'
    book.create_sheet("Empty")
    book.save("sales.xlsx")
    with zipfile.ZipFile("sales.xlsx") as plain, zipfile.ZipFile("ledger.xlsx", "w") as ledger:
        for name in plain.namelist():
            ledger.writestr(name.replace("sharedStrings", "SharedStrings"), plain.read(name))
    book = openpyxl.Workbook()
    book.epoch = CALENDAR_MAC_1904
    for number in range(3000):
        book.active.append([day, number])
    book.create_sheet("Last").append(["found"])
    book.save("mac.xlsx")


def make_slides():
    def links(*pairs):
        each = '<Relationship Id="r{}" Type="{}/{}" Target="{}"/>'
        listed = (each.format(n, OFFICE, *pair) for n, pair in enumerate(pairs))
        return f"<Relationships>{''.join(listed)}</Relationships>"

    def slide(words):
        return f'<sld xmlns:a="a"><a:p><a:r><a:t>{words}</a:t></a:r></a:p></sld>'

    order = '<sldId id="256" r:id="r1"/><sldId id="257" r:id="r0"/>'
    parts = {
        "_rels/.rels": links(("officeDocument", "ppt/deck.xml")),
        "ppt/deck.xml": f'<presentation xmlns:r="{OFFICE}">{order}</presentation>',
        "ppt/_rels/deck.xml.rels": links(("slide", "1.xml"), ("slide", "/ppt/2.xml")),
        "ppt/1.xml": slide("Thanks"),
        "ppt/2.xml": slide("Plan"),
        "ppt/_rels/2.xml.rels": links(("notesSlide", "notes.xml")),
        "ppt/notes.xml": slide("Smile"),
    }
    with zipfile.ZipFile("deck.pptx", "w") as deck:
        for name, content in parts.items():
            deck.writestr(name, content)


def make_opendocuments():
    note = opendocument.OpenDocumentText()
    note.text.addElement(text.H(outlinelevel=2, text="Minutes"))
    note.text.addElement(text.P(text="All agreed"))
    note.save("note.odt")
    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="Days")
    row = table.TableRow()
    row.addElement(table.TableCell(valuetype="date", datevalue="2024-02-29"))
    row.addElement(table.TableCell(valuetype="float", value=7, numbercolumnsrepeated=2))
    sheet.addElement(table.TableRow(numberrowsrepeated=1000000))
    sheet.addElement(row)
    book.spreadsheet.addElement(sheet)
    book.save("days.ods")


def make_others():
    with zipfile.ZipFile("project.zip", "w") as archive:
        archive.writestr("src/main.py", "print(1)")
    Path("data.bin").write_bytes(bytes(range(256)) * 20)
    Path("text.pdf").write_text("Only text\n")
    Path("pip.log").write_text("wait -\b \b|\b \bdone\n")
    Path("log.txt").write_text("one\0\ntwo\n")


for make in (make_images, make_pdfs, make_word, make_workbooks, make_slides, make_opendocuments):
    make()
make_others()
