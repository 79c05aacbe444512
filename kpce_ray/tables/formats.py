"""Names the formats that are not read as tables, and says how to go on with each."""

import re

from kpce_ray.errors import KpceError

_SPREADSHEET = "Open it in a spreadsheet, and save it as .xlsx or CSV UTF-8."
_PANDAS = "Load it with pandas, and save it with `to_parquet`."
_DATABASE = "Export the table as CSV or Parquet."
_DOCUMENT = "Put each entity's text in a row of a CSV file, under the header `abstract`."

_BY_EXTENSION = {
    extension: found
    for extensions, found in {
        "xls xlsb": ("an Excel workbook in a binary format", _SPREADSHEET),
        "ods": ("an OpenDocument spreadsheet", _SPREADSHEET),
        "numbers": ("a Numbers spreadsheet", _SPREADSHEET),
        "feather arrow ipc": ("an Arrow (Feather) file", _PANDAS),
        "orc": ("an ORC file", _PANDAS),
        "avro": ("an Avro file", _DATABASE),
        "pkl pickle": ("a Python pickle", _PANDAS),
        "h5 hdf5": ("an HDF5 file", _PANDAS),
        "npy npz": ("a NumPy file", _PANDAS),
        "dta sav sas7bdat": ("a Stata, SPSS or SAS file", _PANDAS),
        "rds rdata rda": ("an R data file", _DATABASE),
        "db sqlite sqlite3 duckdb mdb accdb dbf": ("a database", _DATABASE),
        "xml": ("XML", "If it is a dump, `kpce import` makes a table from it. Otherwise save it as CSV or JSON."),
        "sql": ("a SQL dump", "`kpce import` reads Wikipedia's. Load any other, and export the table as CSV."),
        "nt nq n3 trig": ("RDF", "`kpce import` makes a table from N-Triples, Turtle or RDF/XML."),
        "yaml yml": ("YAML", "Convert it to a JSON array of objects."),
        "html htm": ("a web page", _DOCUMENT),
        "pdf": ("a PDF document", _DOCUMENT),
        "doc docx odt rtf md": ("a document", _DOCUMENT),
        "7z rar lz4": ("an archive of a kind that kpce cannot unpack", "Unpack it first."),
    }.items()
    for extension in extensions.split()
}
_BY_CONTENT = {
    rb"PK\x03\x04": ("a workbook or a ZIP archive", "Name it .xlsx or .zip."),
    rb"PAR1\x15": ("a Parquet file", "Name it .parquet."),
    rb"\x1f\x8b": ("compressed with gzip", "Add .gz to its name."),
    rb"BZh\d1AY&SY": ("compressed with bzip2", "Add .bz2 to its name."),
    rb"\xfd7zXZ": ("compressed with xz", "Add .xz to its name."),
    rb"\(\xb5/\xfd": ("compressed with Zstandard", "Add .zst to its name."),
    rb"\xd0\xcf\x11\xe0": _BY_EXTENSION["xls"],
    rb"ARROW1": _BY_EXTENSION["arrow"],
    rb"SQLite format 3|.{8}DUCK.\x00": _BY_EXTENSION["db"],
    rb"\x80[\x02-\x05]": _BY_EXTENSION["pkl"],
    rb"%PDF-": _BY_EXTENSION["pdf"],
    rb"(?i)\s*<(!doctype\s+)?html[\s>]": ("a web page", "Download the file itself, and not the page that shows it."),
}


def check_extension(name: str, extension: str) -> None:
    _refuse(name, _BY_EXTENSION.get(extension.removeprefix(".")))


def check_content(name: str, start: bytes) -> None:
    """Raise an error if the first bytes of a file that should be text show that it is something else."""
    _refuse(name, next((found for sign, found in _BY_CONTENT.items() if re.match(sign, start, re.DOTALL)), None))


def _refuse(name: str, found: tuple[str, str] | None) -> None:
    if found:
        raise KpceError(f"Cannot read {name} as a table: it is {found[0]}. {found[1]}")
