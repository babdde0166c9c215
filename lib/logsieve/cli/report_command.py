"""`logsieve report`, which starts no Spark."""

from logsieve.errors import printable
from logsieve.report.saving import save_report
from logsieve.store.folders import open_folder
from logsieve.store.results import REPORT


def run_report(out: str) -> int:
    save_report(open_folder(None, out), out)
    print(printable(f"Wrote {out.rstrip('/')}/{REPORT}"))
    return 0
