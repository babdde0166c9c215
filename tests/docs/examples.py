"""Finds the examples of a manual page."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@dataclass(frozen=True)
class Example:
    # "shell" for one command, or else a fenced block's language.
    language: str
    text: str
    line: int


def examples_of(page):
    found = []
    for block in MarkdownIt().parse(page.read_text("utf-8")):
        if block.type == "code_block" or block.info in ("sh", "bash", "shell"):
            found += _commands(block.content, block.map[0] + 1)
        elif block.type == "fence":
            found.append(Example(block.info, block.content, block.map[0] + 1))
    return found


def _commands(content, line):
    """A block with no command in it, such as a formula or a tree of files, stays whole."""
    commands = list(filter(None, re.sub(r"\\\n\s*", "", content).splitlines()))
    if not re.search(r"^(logsieve|spark-submit|.*conf/submit|make|pip|--)", content, re.MULTILINE):
        commands = [content]
    return [Example("shell", command.strip(), line) for command in commands]
