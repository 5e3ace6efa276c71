"""Starts and arranges the server under test. ../README.md describes the calls."""

import json
import subprocess
import uuid
from datetime import timedelta
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit


class Host:
    """Settings are the fields of the Go configuration types, with a timedelta for a duration."""

    def __init__(self, program: str, *flags: str) -> None:
        self._process = subprocess.Popen([program, *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            raise RuntimeError(f"the host exited with {self._process.wait()} before it was ready")
        greeting = json.loads(line)
        self.connection_string: str = greeting["connectionString"]
        self.tls_connection_string: str = greeting["tlsConnectionString"]
        self.ca_file: str = greeting["caFile"]
        self.token: str = greeting["token"]
        self.foreign_token: str = greeting["foreignToken"]
        self.address: str = greeting["address"]
        self._control: str = urlsplit(greeting["control"]).netloc
        parts = dict(part.split("=", 1) for part in self.tls_connection_string.split(";") if part)
        self.namespace = urlsplit(parts["Endpoint"]).netloc  # with its port
        self.key_name = parts["SharedAccessKeyName"]
        self.key = parts["SharedAccessKey"]

    def close(self) -> None:
        self._process.communicate()  # closes its input, which is the signal to stop
        if self._process.returncode:
            raise RuntimeError(f"the host exited with {self._process.returncode}")

    def queue(self, name: str | None = None, **settings: Any) -> str:
        """Creates a queue with a fresh name, or replaces the settings of the named one."""
        return self._put("/queue", name, Config=settings)

    def topic(self, name: str | None = None, **settings: Any) -> str:
        return self._put("/topic", name, Config=settings)

    def subscription(self, topic: str, *rules: dict[str, Any], **settings: Any) -> str:
        return self._put("/subscription", None, Topic=topic, Rules=rules, Config=settings)

    def delete_queue(self, name: str) -> None:
        self._call("/delete-queue", Name=name)

    def counts(self, name: str, topic: str = "") -> dict[str, int]:
        """Says how many messages stand where, leaving out the states that have none."""
        stats = self._call("/stats", Name=name, Topic=topic)
        counts = {state: stats[state] for state in ("Active", "Locked", "Deferred", "Scheduled")}
        counts["DeadLetters"] = sum(stats["DeadLetters"].values())
        return {state: count for state, count in counts.items() if count}

    def advance(self, by: timedelta) -> None:
        self._call("/advance", Seconds=by.total_seconds())

    def stop(self) -> None:
        self._call("/stop")

    def start(self) -> None:
        self._call("/start")

    def api(self, method: str, path: str, body: Any = None) -> Any:
        """Calls one of the server's routes under /-/api, with every right."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        return _request(self.address, method, f"/-/api{path}", body, headers)

    def _put(self, path: str, name: str | None, **body: Any) -> str:
        name = name or uuid.uuid4().hex
        self._call(path, Name=name, **body)
        return name

    def _call(self, path: str, **body: Any) -> Any:
        return _request(self._control, "POST", path, body, {})


def _request(address: str, method: str, path: str, body: Any, headers: dict[str, str]) -> Any:
    connection = HTTPConnection(address)  # unlike urlopen, never goes through a proxy
    try:
        connection.request(method, path, None if body is None else json.dumps(body, default=_nanoseconds), headers)
        response = connection.getresponse()
        text = response.read().decode()
        if response.status >= 300:
            raise RuntimeError(text)
        return json.loads(text or "null")
    finally:
        connection.close()


def _nanoseconds(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1) * 1000
