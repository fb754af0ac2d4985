"""CSV files and workbooks. `reader.py` makes features of their rows, and `writer.py` writes CSV."""

from spatial_assets.resources.formats.base import Format, Writer

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
FORMAT = Format(
    suffixes=(),
    doubtful_suffixes=(".csv", ".tsv", *WORKBOOKS),
    other_suffixes=(".txt",),
    signatures={
        rb"\xd0\xcf\x11\xe0": ".xls",
        rb"PK\x03\x04.{26}mimetypeapplication/vnd\.oasis\.opendocument\.spreadsheet": ".ods",
    },
    text_starts={r"[^\x00]+\Z": ".csv"},
    reader=f"{__name__}.reader:TableReader",
    writer=Writer("csv", ".csv", "text/csv", f"{__name__}.writer:write_csv", takes_tables=True),
)
