"""A local stand-in for a paid model. It is no model: a summary is the first three words.

It misbehaves by script, and keeps a ledger of every call that it gets.
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

THROTTLED = {"memo/1", "lease/2"}  # the first call for each of these pages gets a 429
SLOW = "lease/5"  # the first call for this one is never answered


@dataclass
class Call:
    number: int
    page: str
    status: int | None = None


class StandIn(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.ledger: list[Call] = []
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def calls(self, page: str) -> list[Call]:
        return [call for call in self.ledger if call.page == page]


class Handler(BaseHTTPRequestHandler):
    server: StandIn

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            first = not self.server.calls(request["page"])
            call = Call(len(self.server.ledger) + 1, request["page"])
            self.server.ledger.append(call)

        if first and call.page == SLOW:
            self.rfile.read()  # until the caller has gone
        elif first and call.page in THROTTLED:
            self.answer(call, 429, error="too many requests")
        elif not request["text"]:
            self.answer(call, 400, error="the page is empty")
        else:
            self.answer(call, 200, summary=" ".join(request["text"].split()[:3]))

    def answer(self, call: Call, status: int, **body: str) -> None:
        call.status = status
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps({"call": call.number, **body}).encode())

    def log_message(self, *_: object) -> None:
        pass

    def handle(self) -> None:
        with suppress(ConnectionError):  # the worker was killed in mid-call
            super().handle()
