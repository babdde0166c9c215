"""Runs `transform fit` and `transform apply`."""

from typing import Any

from logsieve.cli.progress import reporting
from logsieve.errors import counted, printable
from logsieve.jobs.transform.main import run_apply, run_fit


def run_transform(command: str, inputs: list[str], settings: Any) -> int:
    with reporting() as progress:
        if command == "transform fit":
            lines = repr(run_fit(inputs, settings, progress)).split("\n")
            lines += ["", f"Wrote the transforms to {settings.out}"]
        else:
            applied = run_apply(inputs, settings, progress)
            lines = [f"warning: {warning}" for warning in applied.warnings]
            rows, added = applied.frame.count(), counted(len(applied.columns), "new column")
            lines.append(f"Wrote {counted(rows, 'row')} with {added} to {settings.out}")
    print("\n".join(map(printable, lines)))
    return 0
