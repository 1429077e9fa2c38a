"""Small PDFs of invented issuers."""

import io
import textwrap

import pypdfium2
from reportlab.pdfgen.canvas import Canvas

PROSE = (
    "The members met in the spring and agreed that the garden is to be open on all days of the week. "
    "This is the decision of the committee, and it is in force from the day on which it was taken. "
)
LEI_LIST = """lei,name,country
529900AAAAAAAAAAAA01,"NORTHWIND TRADERS, INC.",US
529900AAAAAAAAAAAA02,Northwind Traders GmbH,DE
529900AAAAAAAAAAAA03,"Northwind Traders Finance, Inc.",US
529900AAAAAAAAAAAA04,"City of Elmford, Ohio",US
"""


def pdf(*pages, **options):
    """Each page is a text, whose long lines are wrapped, or a function that draws on the canvas."""
    canvas = Canvas(file := io.BytesIO(), (612, 792), **options)
    for page in pages:
        if callable(page):
            page(canvas)
        else:
            write(canvas, 60, 720, page)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def write(canvas, x, y, text, width=90, font="Helvetica", size=11):
    canvas.setFont(font, size)
    for index, line in enumerate(part for whole in text.splitlines() for part in textwrap.wrap(whole, width)):
        canvas.drawString(x, y - 1.25 * size * index, line)


def scanned(content):
    """The same pages as pictures."""
    first, *others = (page.render(scale=2.5, grayscale=True).to_pil() for page in pypdfium2.PdfDocument(content))
    first.save(file := io.BytesIO(), "PDF", resolution=180, save_all=True, append_images=others)
    return file.getvalue()


def sec_cover(form, period, name="NORTHWIND TRADERS, INC."):
    return (
        f"UNITED STATES\nSECURITIES AND EXCHANGE COMMISSION\nFORM {form}\n{period}\n{name}\n"
        "(Exact name of registrant as specified in its charter)\n"
        "Indicate by check mark whether the registrant has filed all reports in the preceding 12 months."
    )


def annual_report(year=2021, name="NORTHWIND TRADERS, INC."):
    return pdf(sec_cover("10-K", f"For the fiscal year ended December 31, {year}", name))
