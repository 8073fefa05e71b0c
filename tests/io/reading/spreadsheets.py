"""Workbooks as spreadsheet programs write them."""

import datetime
import io
import zipfile

import xlsxwriter

ODF = "urn:oasis:names:tc:opendocument:xmlns"


def xlsx(**sheets):
    """Each sheet's rows, from column B on."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yy"}) as book:
        span = book.add_format({"num_format": "[h]:mm:ss"})
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                for column, value in enumerate(row, 1):
                    is_span = isinstance(value, datetime.timedelta)
                    sheet.write(number, column, value, span if is_span else None)
    return file.getvalue()


def _ods_cell(value):
    if isinstance(value, str):
        typed = '"string"'
    elif isinstance(value, bool):
        typed = f'"boolean" office:boolean-value="{str(value).lower()}"'
    elif isinstance(value, datetime.date):
        typed = f'"date" office:date-value="{value.isoformat()}"'
    elif isinstance(value, datetime.timedelta):
        typed = '"time" office:time-value="PT{:02.0f}H{:02.0f}M00S"'.format(
            *divmod(value.total_seconds() / 60, 60)
        )
    else:
        typed = f'"float" office:value="{value!r}"'
    return (
        f"<table:table-cell office:value-type={typed}><text:p>{value}</text:p></table:table-cell>"
    )


def ods(rows, farthest=None):
    """With the runs of empty cells that fill a formatted sheet, and perhaps a cell after them."""
    empty = '<table:table-cell table:number-columns-repeated="1000"/>'
    lines = [f"<table:table-row>{''.join(map(_ods_cell, row))}{empty}" for row in rows]
    lines.append(f'<table:table-row table:number-rows-repeated="1000000">{empty}')
    if farthest is not None:
        lines.append(f"<table:table-row>{empty}{_ods_cell(farthest)}")
    spaces = " ".join(f'xmlns:{name}="{ODF}:{name}:1.0"' for name in ("office", "table", "text"))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="data">{"</table:table-row>".join(lines)}</table:table-row>'
            "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    return file.getvalue()
