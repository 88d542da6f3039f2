"""Excel workbooks. One sheet is read as a table, and every cell as the text that it shows."""

import datetime
import io
import zipfile
from typing import Any

from ner.data.formats.common.cells import cell_text
from ner.data.formats.common.file import ZIP_SIGNATURE, InputFile
from ner.data.formats.common.header import Row
from ner.data.formats.common.tables import read_table
from ner.data.formats.common.text_header import sheet_rows
from ner.data.formats.common.text_rows import read_texts
from ner.data.source import Corpus, option
from ner.data.textfile import check_size
from ner.messages import UserError, import_extra
from ner.text.document import Document


def matches(file: InputFile, corpus: Corpus) -> bool:
    return file.is_binary and file.data.startswith(ZIP_SIGNATURE)


def read(file: InputFile, corpus: Corpus) -> list[Document]:
    rows = read_rows(file, corpus)
    return read_texts(sheet_rows(rows, corpus), corpus) or read_table(rows, corpus)


def read_rows(file: InputFile, corpus: Corpus) -> list[Row]:
    sheets = load_sheets(file.data, corpus)
    filled = [name for name, rows in sheets.items() if any(cell is not None for row in rows for cell in row)]
    name = corpus.source.sheet or max(filled or sheets, key=lambda name: len(sheets[name]))
    if name not in sheets:
        raise corpus.error(0, f"there is no sheet {name!r}; found {', '.join(map(repr, sheets))}")
    corpus.unit = "row"
    corpus.how["sheet"] = name
    if len(filled) > 1 and not corpus.source.sheet:
        corpus.note_choice(f"read only the longest of the sheets {', '.join(map(repr, filled))}; see {option('sheet')}")
    return [Row(line, [shown_text(cell, line, corpus) for cell in row]) for line, row in enumerate(sheets[name], 1)]


def load_sheets(data: bytes, corpus: Corpus) -> dict[str, list[tuple[Any, ...]]]:
    sheets = {}
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        if "word/document.xml" in archive.namelist():
            remedy = "convert it to text first, as with `pandoc FILE.docx -t plain -o FILE.txt`"
            raise UserError(f"{corpus.where} is a Word file; {remedy}")
        if "content.xml" in archive.namelist() or "ppt/presentation.xml" in archive.namelist():
            remedy = "save it as text or CSV first, as with `soffice --convert-to txt FILE`"
            raise UserError(f"{corpus.where} is an OpenDocument or PowerPoint file; {remedy}")
        check_size(sum(member.file_size for member in archive.infolist()), corpus.where)
        openpyxl = import_extra("openpyxl", f"reading {corpus.where}")
        for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some writers store a wrong size, which would hide rows
            sheets[sheet.title] = list(sheet.iter_rows(values_only=True))
    except UserError:
        raise
    except Exception as error:  # a broken workbook raises whatever its zip or XML layer does
        remedy = "save it again as xlsx or CSV, or unpack it if it is an archive"
        raise corpus.error(0, f"not a readable xlsx workbook ({error}); {remedy}") from error
    return sheets or {"": []}


def shown_text(value: Any, line: int, corpus: Corpus) -> str:
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        corpus.remark("cell that the spreadsheet holds as a date or time", line, str(value))
        return str(value).removesuffix(" 00:00:00")
    return str(value).upper() if isinstance(value, bool) else cell_text(value)
