"""A chat's webhook, for the tests of --notify."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from logsieve.jobs.nightly import notifying


@pytest.fixture(name="webhook")
def serve_webhook(monkeypatch):
    """A server on loopback. It gives the `answers` in turn, and then 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if len(body) > 300_000:  # As Mattermost does.
                return self.send_error(413)
            server.posts.append(json.loads(body))
            status, headers = server.answers.pop(0) if server.answers else (200, {})
            if status is None:
                return time.sleep(0.4)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.posts, server.answers, server.pauses = [], [], []
    server.url = f"http://127.0.0.1:{server.server_port}/hooks/s3cret"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(notifying, "TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(notifying, "time", type("Clock", (), {"sleep": server.pauses.append}))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
