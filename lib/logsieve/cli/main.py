"""The entry point: it takes the arguments, runs a command, and returns the exit status.

Each command imports its own modules, so that help and mistakes in flags do not wait for Spark.
"""

import sys
from collections.abc import Callable
from typing import Any

from logsieve.cli.arguments import COMMANDS, parse_arguments
from logsieve.cli.small_inputs import prefer_quick_start
from logsieve.errors import InputError, WriteError, printable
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
    except KeyboardInterrupt:
        return 130


def _run(arguments: list[str]) -> int:
    options = parse_arguments(arguments)
    command = options.pop("command")
    if command in COMMANDS:
        return _job(command, options.pop("inputs"), options)
    others: dict[str, Callable[..., int]] = {"demo": _demo, "report": _report, "compare": _compare}
    return others[command](**options)


def _job(name: str, inputs: list[str], options: dict[str, Any]) -> int:
    settings: Any = load_settings(COMMANDS[name].settings, options)
    if settings.out is None:
        raise InputError("Name a directory for the results with --out.")
    prefer_quick_start(inputs)
    from logsieve.cli.running import run_command

    output = run_command(COMMANDS[name], inputs, settings)
    decisions = output.decisions if getattr(settings, "fail_on", None) else []
    failing = [decision for decision in decisions if decision.failed_on]
    for one in failing:
        print(f"error: --fail-on {','.join(one.failed_on)}: {one.lead}", file=sys.stderr)
    return 3 if failing else 0


def _report(out: str) -> int:
    from logsieve.jobs.saving import save_report
    from logsieve.store.folders import open_folder
    from logsieve.store.loading import REPORT

    save_report(open_folder(None, out), out)
    print(printable(f"Wrote {redacted(out.rstrip('/'))}/{REPORT}"))
    return 0


def _compare(before: str, after: str) -> int:
    from logsieve.jobs.compare.changes import changes
    from logsieve.jobs.result import load

    for heading, lines in changes(load(before).tables, load(after).tables).items():
        same = "the same" if heading == "Settings" else "no change beyond noise"
        print(printable(f"{heading}:{'' if lines else f' {same}'}"))
        for line in lines:
            print(f"  {printable(line)}")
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
