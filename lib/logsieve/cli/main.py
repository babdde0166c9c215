"""The entry point: it takes the arguments, runs a command, and returns the exit status.

Each command imports its own modules, so that help and mistakes in flags do not wait for Spark.
"""

import sys
from typing import Any

from logsieve.cli.arguments import COMMANDS, parse_arguments
from logsieve.cli.small_inputs import prefer_quick_start
from logsieve.errors import AlertsRaised, InputError, WriteError, printable
from logsieve.options.loading import load_settings
from logsieve.redaction import redacted, redacting_errors


def main(arguments: list[str] | None = None) -> int:
    try:
        with redacting_errors():
            return _run(sys.argv[1:] if arguments is None else arguments)
    except (InputError, WriteError) as error:
        lines = map(printable, str(error).split("\n"))
        print("error:", "\n       ".join(lines), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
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
        _report(**options)
    elif command == "compare":
        _compare(**options)
    else:
        _job(command, options.pop("inputs"), options)
    return 0


def _job(name: str, inputs: list[str], options: dict[str, Any]) -> None:
    settings: Any = load_settings(COMMANDS[name].settings, options)
    if settings.out is None:
        raise InputError("Name a directory for the results with --out.")
    prefer_quick_start(inputs)
    from logsieve.cli.running import run_command

    run_command(COMMANDS[name], inputs, settings)


def _report(out: str) -> None:
    from logsieve.jobs.saving import save_report
    from logsieve.store.folders import open_folder
    from logsieve.store.loading import REPORT

    save_report(open_folder(None, out), out)
    print(printable(f"Wrote {redacted(out.rstrip('/'))}/{REPORT}"))


def _compare(before: str, after: str) -> None:
    from logsieve.jobs.compare.changes import changes
    from logsieve.jobs.result import load

    for heading, lines in changes(load(before).tables, load(after).tables).items():
        same = "the same" if heading == "Settings" else "no change beyond noise"
        print(printable(f"{heading}:{'' if lines else f' {same}'}"))
        for line in lines:
            print(f"  {printable(line)}")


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
