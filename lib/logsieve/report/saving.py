"""Writes the report of what OUT holds."""

from logsieve.report.page import build_page
from logsieve.store.folders import Folder, writing
from logsieve.store.loading import REPORT, read_result

_MARK = b'<meta name="generator" content="logsieve">'


def save_report(folder: Folder, out: str) -> None:
    page = build_page(*read_result(folder, out))
    with writing(out):
        folder.write(REPORT, page.encode())


def has_report(folder: Folder) -> bool:
    return folder.exists(REPORT) and _MARK in folder.read(REPORT)
