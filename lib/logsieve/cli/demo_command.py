"""`logsieve demo`: screens a made-up log, and checks each verdict against the planted truth."""

import tempfile
from pathlib import Path

from logsieve.cli.arguments import COMMANDS
from logsieve.cli.running import output_console, run_command
from logsieve.jobs.demo.planted_log import PLANTED, write_demo_log
from logsieve.jobs.screen.options import ScreenSettings
from logsieve.locations import with_file_scheme
from logsieve.report.text import plain


def run_demo(out: str | None, overwrite: bool) -> int:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "clicks.parquet")
        write_demo_log(log)
        settings = ScreenSettings(label=["click"], out=out, overwrite=overwrite)
        result = run_command(COMMANDS["screen"], [with_file_scheme(str(log))], settings)
    console = output_console()
    console.print("\nThe log was made up, so the truth is known:", style="bold")
    status = 0
    for row in result.tables["features"].to_pylist():
        planted, verdict = PLANTED[row["feature"]]
        mark = "right"
        if row["verdict"] != verdict:
            mark, status = "WRONG", 1
        console.print(plain(f"  {row['feature']:<14} {row['verdict']:<9} {mark}  {planted}"))
    return status
