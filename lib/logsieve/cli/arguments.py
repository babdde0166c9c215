"""Builds the flags from the settings models, so that each option is declared once."""

from __future__ import annotations

import argparse
from typing import Any, Literal, NoReturn, get_args, get_origin

from pydantic.fields import FieldInfo

from logsieve.errors import InputError, suggestion
from logsieve.jobs.commands import find_commands
from logsieve.options.fields import flag
from logsieve.options.keywords import described
from logsieve.version import __version__

COMMANDS = find_commands()
_INPUT = "a path, a glob, table:db.name or 'sql:SELECT ...'"
_EXIT = (
    "Exit status: 0 done; 2 a mistake in the input or the options; 3 a finding that "
    "--fail-on names; 1 anything else."
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def parse_arguments(arguments: list[str]) -> dict[str, Any]:
    parser = _Parser(
        prog="logsieve",
        description="Screen the features of a click log in one pass, on Spark.",
        epilog=_EXIT,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"logsieve {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    # The help lists `screen` first, since that is where a new user starts.
    names = ["screen", *(name for name in COMMANDS if name != "screen")]
    parsers = {name: _add_command(commands, name) for name in names}
    demo = _add_parser(commands, "demo", "screen a made-up click log whose truth is known")
    demo.add_argument("--out", help="keep the result tables here")
    demo.add_argument("--log", metavar="DIR", help="only write a sample log, to try the jobs on")
    demo.add_argument("--overwrite", action="store_true", help="replace an earlier run in OUT")
    report = _add_parser(commands, "report", "write OUT/report.html from the tables of a run")
    report.add_argument("out", metavar="OUT", help="the directory that a job wrote")
    compare = _add_parser(commands, "compare", "say what changed between two runs, beyond noise")
    for side in ("before", "after"):
        compare.add_argument(side, metavar=side.upper(), help="the --out of a run")

    for name in COMMANDS:
        words = name.split()
        if arguments[: len(words)] == words:
            return _parse_job(parsers[name], name, arguments[len(words) :])
    if group := [name for name in COMMANDS if name.split()[:-1] == arguments[:1] != []]:
        if arguments[1:] not in (["-h"], ["--help"]):
            raise InputError(f"Say {' or '.join(f'`logsieve {name}`' for name in group)}.")
        for name in group:
            print(f"{parsers[name].format_usage()}       {COMMANDS[name].purpose}\n")
        print("Add --help after one of them for its options.")
        parser.exit()
    return vars(parser.parse_args(arguments or ["--help"]))


def _parse_job(parser: argparse.ArgumentParser, name: str, arguments: list[str]) -> dict[str, Any]:
    """Use the job's own parser, as only one without subcommands allows inputs between flags."""
    parsed, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown:
        flags = map(flag, COMMANDS[name].settings.offered())
        given = unknown[0].partition("=")[0]
        raise InputError(f"Unknown option {given!r}.{suggestion(given, flags)}")
    return vars(parsed) | {"command": name}


def _add_parser(commands: Any, name: str, purpose: str, **more: str) -> argparse.ArgumentParser:
    return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False, **more)


def _add_command(commands: Any, name: str) -> argparse.ArgumentParser:
    command = COMMANDS[name]
    usage = f"logsieve {name} {command.usage} [options]"
    parser = _add_parser(commands, name, command.purpose, usage=usage, epilog=_EXIT)
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help=_INPUT)
    parser.add_argument("--config", metavar="FILE", help="YAML file of options; flags win")
    for title, fields in command.settings.grouped().items():
        section = parser.add_argument_group(title)
        for field, declared in fields.items():
            _add_option(section, field, declared)
    return parser


def _add_option(section: Any, name: str, field: FieldInfo) -> None:
    """A flag that is not given stays None, so that it does not override the configuration file."""
    if field.description is None:
        return  # A nested option has no flag, and is set only in the configuration file.
    text = described(field)
    if field.annotation is bool:
        section.add_argument(flag(name), action="store_true", default=None, help=text)
        return
    types = (field.annotation, *get_args(field.annotation))
    choices = [value for kind in types if get_origin(kind) is Literal for value in get_args(kind)]
    section.add_argument(
        flag(name),
        action="append" if field.default == [] else "store",
        metavar=field.title or "|".join(choices),
        help=text.replace("%", "%%"),
    )
