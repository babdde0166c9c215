"""The entry point: arguments in, exit status out."""

import sys
from typing import Any

from logsieve.cli.arguments import COMMANDS, parse_arguments
from logsieve.cli.small_inputs import prefer_quick_start
from logsieve.errors import AlertsRaised, InputError, printable
from logsieve.options.loading import load_settings


def main(arguments: list[str] | None = None) -> int:
    try:
        return _run(sys.argv[1:] if arguments is None else arguments)
    except InputError as mistake:
        lines = map(printable, str(mistake).split("\n"))
        print("error:", "\n       ".join(lines), file=sys.stderr)
        return 2
    except AlertsRaised as raised:
        print(f"error: {raised}", file=sys.stderr)
        return 3
    except KeyboardInterrupt:
        return 130


def _run(arguments: list[str]) -> int:
    options = parse_arguments(arguments)
    command = options.pop("command")
    if command == "demo":
        return _demo(**options)
    if command == "report":
        from logsieve.cli.report_command import run_report

        return run_report(**options)
    inputs = options.pop("inputs")
    settings: Any = load_settings(COMMANDS[command].settings, options)
    if settings.out is None:
        raise InputError("Name a directory for the results with --out.")
    prefer_quick_start(inputs)
    # Imported late, so that help and mistakes in flags do not wait for Spark to load.
    from logsieve.cli.running import run_command

    run_command(COMMANDS[command], inputs, settings)
    return 0


def _demo(log: str | None, out: str | None, overwrite: bool) -> int:
    if log is None:
        from logsieve.cli.demo_command import run_demo

        prefer_quick_start([])
        return run_demo(out, overwrite)
    if out or overwrite:
        raise InputError("--log only writes the log. Leave out --out and --overwrite.")
    from logsieve.jobs.demo.sample_log import write_sample_log

    print(printable(write_sample_log(log)))
    return 0
