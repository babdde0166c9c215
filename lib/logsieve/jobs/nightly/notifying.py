"""--notify: posts alerts to a webhook. Its URL is a secret, so no message holds any part of it."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Mapping, Sequence
from http.client import HTTPException
from itertools import groupby
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from logsieve.errors import counted, printable, shortened
from logsieve.jobs.nightly.decisions import alerted

TIMEOUT_SECONDS = 10.0
# The pauses before each further try, unless the server names its own.
PAUSES = (1.0, 4.0, 16.0)
_LONGEST_PAUSE = 120
# Slack cuts a longer text into several messages.
_MOST_CHARACTERS = 4_000
_MOST_ALERTS = 1_000
# Mattermost refuses a body of over 300,000 bytes.
_MOST_BYTES = 250_000
# A zero-width space breaks a mention, a link or a code block, and is not seen.
_INERT = {"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {c: f"{c}\u200b" for c in "@]`~*"}


class _NoRedirects(HTTPRedirectHandler):
    """urllib would follow one with a GET, which delivers nothing."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def notify(url: str, out: str, alerts: Sequence[Mapping[str, Any]]) -> str | None:
    """Return a warning if the alerts could not be delivered."""
    body = _body(out, alerts)
    for pause in (*PAUSES, None):
        try:
            request = Request(url, body, {"Content-Type": "application/json"})
            with build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS):
                return None
        except HTTPError as answer:
            cause, asked = f"it answered {answer.code}", answer.headers.get("Retry-After", "")
            if answer.code not in (408, 429) and answer.code < 500:
                break
            pause = pause if pause is None or not asked.isdecimal() else int(asked)
        except (OSError, HTTPException, ValueError) as error:
            cause = type(getattr(error, "reason", error)).__name__
        if pause is None or pause > _LONGEST_PAUSE:
            break
        time.sleep(pause)
    return f"--notify could not post the alerts ({cause}). They are in the table `alerts`."


def _body(out: str, alerts: Sequence[Mapping[str, Any]]) -> bytes:
    """List as many alerts as fit, preferring those of the newest dates."""
    alerts = sorted(alerts, key=lambda alert: alert["date"], reverse=True)
    listed: list[dict[str, Any]] = []
    body = {"text": _text(out, alerts), "alert_count": len(alerts), "alerts": listed}
    size = len(json.dumps(body))
    for alert in alerts[:_MOST_ALERTS]:
        row = {
            k: None if isinstance(v, float) and not math.isfinite(v) else v
            for k, v in alert.items()
        }
        if (size := size + len(json.dumps(row)) + len(", ")) > _MOST_BYTES:
            break
        listed.append(row)
    # The rows keep the order of the table.
    listed.sort(key=lambda alert: alert["date"])
    return json.dumps(body).encode()


def _text(out: str, alerts: Sequence[Mapping[str, Any]]) -> str:
    """Draw each night's decision on its alerts, as far as one message holds them."""
    text = _inert(f"logsieve raised {counted(len(alerts), 'alert')} in {shortened(out)}:")
    has_labels, left = len({alert["label"] for alert in alerts}) > 1, len(alerts)
    for (date, label), own in groupby(alerts, lambda alert: (alert["date"], alert["label"])):
        decision = alerted([*map(dict, own)], date)
        lead = f"{label}: {decision.lead}" if has_labels else str(decision.lead)
        for at, detail in enumerate(decision.details):
            lines = [f"• {detail}"] if at else [lead, f"• {detail}"]
            added = "".join(f"\n{_inert(shortened(line, 1_200))}" for line in lines)
            if len(text + added) > _MOST_CHARACTERS - 50:
                return f"{text}\n… and {left:,} more"
            text += added
            left -= 1
    return text


def _inert(text: str) -> str:
    return printable(text).translate(str.maketrans(_INERT))
