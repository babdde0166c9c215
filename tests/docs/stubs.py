"""Writes the stubs from which editors and type checkers learn each public function's keywords."""

import ast
import inspect
import subprocess
import sys
from importlib import import_module
from pathlib import Path

MODULES = ("logsieve.api", "logsieve.transform")
HEADER = """# Written by `python -m tests.docs.reference`. Edit the module or the options.
from collections.abc import Sequence
from typing import Literal
from logsieve.options.keywords import Dates, Items, Location, Names, Value
"""


def stub_of(module):
    """The module's imports, classes and public functions, with `**options` spelled out."""
    lines, body = [HEADER], ast.parse(inspect.getsource(module)).body
    for node in body:
        if isinstance(node, ast.If):  # It holds the imports for type checkers.
            lines += map(ast.unparse, node.body)
        elif isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            signature = inspect.signature(getattr(module, node.name))
            lines.append(f"def {node.name}{unquoted(signature)}: ...")
        elif not isinstance(node, ast.FunctionDef | ast.Expr) and "__future__" not in ast.dump(
            node
        ):
            lines.append(ast.unparse(node))
    text = "\n".join(lines)
    for command in (["check", "--fix-only", "--select=I,F401,F811"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--stdin-filename", f"{module.__file__}i"]
        text = subprocess.run(ruff, input=text, capture_output=True, text=True, check=True).stdout
    return text


def unquoted(signature):
    """Print a signature whose annotations are text as if they were code."""

    class Code(str):
        __repr__ = str.__str__

    parameters = [p.replace(annotation=Code(p.annotation)) for p in signature.parameters.values()]
    return inspect.Signature(parameters, return_annotation=Code(signature.return_annotation))


def stubs():
    return {Path(f"{module.__file__}i"): stub_of(module) for module in map(import_module, MODULES)}
