"""Writes the report of what OUT holds."""

from collections.abc import Mapping

from logsieve.errors import InputError
from logsieve.jobs.decisions import decisions_of
from logsieve.jobs.upgrade import upgraded
from logsieve.report.page import build_page
from logsieve.report.text import Tables
from logsieve.store.folders import Folder, writing
from logsieve.store.loading import REPORT, read_result

_MARK = b'<meta name="generator" content="logsieve">'


def page_of(tables: Tables, nights: Mapping[str, Tables] | None = None) -> str:
    return build_page(tables, decisions_of(tables), nights or {})


def save_report(folder: Folder, out: str) -> None:
    # A page that a kill cut short may be empty.
    if folder.exists(REPORT) and folder.read(REPORT) and not has_report(folder):
        raise InputError(
            f"{out} holds a {REPORT} that logsieve did not write. Move it away, and run "
            f"`logsieve report {out}`."
        )
    tables, nights = read_result(folder, out)
    page = page_of(upgraded(tables), {date: upgraded(own) for date, own in nights.items()})
    with writing(out):
        folder.write(REPORT, page.encode())


def has_report(folder: Folder) -> bool:
    return folder.exists(REPORT) and _MARK in folder.read(REPORT)
