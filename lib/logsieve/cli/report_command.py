"""`logsieve report`, which starts no Spark."""

from logsieve.errors import InputError, printable
from logsieve.report.page import build_page
from logsieve.store.folders import open_folder
from logsieve.store.reading import read_result
from logsieve.store.results import REPORT


def run_report(out: str) -> int:
    folder = open_folder(None, out)
    page = build_page(*read_result(folder, out))
    try:
        folder.write(REPORT, page.encode())
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error}") from None
    print(printable(f"Wrote {out.rstrip('/')}/{REPORT}"))
    return 0
