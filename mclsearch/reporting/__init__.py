"""report.html: one file that explains a search, and works offline."""

from pathlib import Path

from mclsearch.search.record import Record


def write_report(record: Record) -> Path:
    """Write the report from the record and pair/examples.safetensors."""
    # Imported late, so that importing this package costs nothing.
    from mclsearch.files import replace_file
    from mclsearch.reporting.page import page

    file = record.folder / "report.html"
    replace_file(file, page(record))
    return file
