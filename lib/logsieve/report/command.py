"""Writes a job and its options as the command that runs it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from typing import Any

from logsieve.options.fields import flag
from logsieve.redaction import redacted


def command_line(command: str, data: Any, options: Mapping[str, Any]) -> str:
    """`data` is what a job takes. INPUT stands for a DataFrame, and *** for a secret."""
    inputs = data if isinstance(data, list | tuple) else [data]
    words = [os.fspath(one) if isinstance(one, str | os.PathLike) else "INPUT" for one in inputs]
    for name, given in options.items():
        for value in given if isinstance(given, list) else [given]:
            text = ",".join(value) if isinstance(value, list) else str(value)
            text = "tab" if (name, text) == ("sep", "\t") else text
            if value is True:
                words.append(flag(name))
            elif value is not None and value is not False:
                words += [f"{flag(name)}={text}"] if text.startswith("-") else [flag(name), text]
    return shlex.join(["logsieve", command, *redacted(words)])
