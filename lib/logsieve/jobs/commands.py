"""How a job becomes a command: its `options.py` lists it in `COMMANDS`."""

from __future__ import annotations

import pkgutil
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec

from logsieve import jobs
from logsieve.options.fields import Options


@dataclass(frozen=True)
class Command:
    """The two functions are given by name, so that `--help` does not wait for Spark to load."""

    name: str
    settings: type[Options]
    purpose: str
    usage: str
    # Takes the inputs, the settings and a `Launch`.
    run: str
    # Takes what `run` returned, the settings and a rich console.
    show: str = "logsieve.jobs.terminal:show_result"


def find_commands() -> dict[str, Command]:
    """Return the commands of every job's folder, by name."""
    folders = [module.name for module in pkgutil.iter_modules(jobs.__path__) if module.ispkg]
    modules = filter(find_spec, (f"logsieve.jobs.{folder}.options" for folder in folders))
    return {one.name: one for module in modules for one in import_module(module).COMMANDS}
