"""Sends documents, kills the server and the worker midway, and checks the outcome: demo.py PEEKLOCK_BINARY."""

import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import requests
from azure.servicebus import ServiceBusClient, ServiceBusMessage, ServiceBusSubQueue

from stand_in import SLOW, THROTTLED, StandIn
from worker import READERS

MEMO = {"text": "Lunch is moved to noon.\f\fBring your own fork."}  # its second page is empty
SCAN = {"images": ["page-1.png"]}
LEASE = {"pages": [f"Clause {n} binds the tenant." for n in range(1, 11)]}
RUNS = ["memo", "lease"]


class Peeklock:
    """A server on a free port, which keeps its data in folder."""

    def __init__(self, stack: ExitStack, folder: str) -> None:
        flags = ["--listen", "127.0.0.1:0", "--data", folder, "--queue", "documents", "--log-level", "warn"]
        self.process = spawn(stack, [sys.argv[1], "serve", *flags], subprocess.PIPE)
        printed = (line.strip() for line in self.process.stdout or [] if line.startswith("Endpoint="))
        self.connection = next(printed, "")
        check(self.connection != "", "the server started")
        self.address = self.connection.split("/")[2].split(";")[0]
        self.token = subprocess.check_output([sys.argv[1], "token", "--connection-string", self.connection]).strip()

    def api(self, method: str, route: str, body: Any = None) -> Any:
        url = f"http://{self.address}/-/api{route}"
        response = requests.request(method, url, json=body, headers={"Authorization": self.token}, timeout=60)
        check(response.ok, f"{method} {route} succeeded: {response.text}")
        return response.json()

    def instance(self, run: str) -> Any:
        return self.api("GET", f"/taskhub/instance?instance={run}")

    def awaits_approval(self, run: str) -> bool:
        return bool(self.instance(run).get("customStatus") == '"awaiting approval"')

    def recorded(self) -> dict[str, int]:
        """Each page that has a result in the history, with the number of the model call that gave it."""
        steps = [step for run in RUNS for step in self.api("GET", f"/taskhub/history?instance={run}")["steps"]]
        done = [step for step in steps if step["kind"] == "activity" and step["status"] == "completed"]
        return {json.loads(step["input"])["page"]: json.loads(step["output"])["call"] for step in done}


def send(server: Peeklock, name: str, version: str, body: object) -> None:
    envelope: Any = {"operationId": name, "messageType": "Document", "contractVersion": version}
    with ServiceBusClient.from_connection_string(server.connection) as bus, bus.get_queue_sender("documents") as sender:
        sender.send_messages(ServiceBusMessage(json.dumps(body), message_id=name, application_properties=envelope))
    print(f"Sent {name}, in version {version} of the contract.")


def show_dead_letter(server: Peeklock) -> None:
    with (
        ServiceBusClient.from_connection_string(server.connection) as bus,
        bus.get_queue_receiver("documents", sub_queue=ServiceBusSubQueue.DEAD_LETTER) as receiver,
    ):
        wait("a dead letter", receiver.peek_messages)
        [letter] = receiver.peek_messages(sequence_number=1)
    print(f"  It is dead-lettered as {letter.dead_letter_reason}: {letter.dead_letter_error_description}")


def approve(server: Peeklock, run: str) -> None:
    check(server.instance(run)["status"] == "waiting", f"{run} waited for its approval")
    server.api("POST", f"/taskhub/decide?instance={run}", {"decision": "approved"})
    wait(f"{run} to finish", lambda: server.instance(run)["status"] == "completed")
    output = json.loads(server.instance(run)["output"])
    print(f"{output['approval']['approver']} approved {run}, which finished with {len(output['summaries'])} summaries.")


def audit(model: StandIn, before: dict[str, int], after: dict[str, int]) -> None:
    """Compares the stand-in's ledger with the history, as it was before the kill and is at the end."""
    statuses = {page: [call.status for call in model.calls(page)] for page in after}
    print(f"The stand-in's ledger has {len(model.ledger)} calls for {len(after)} pages. These met trouble:")
    for page, answers in statuses.items():
        if answers != [200]:
            print(f"  {page:9}", ", then ".join(str(status or "cut off by the kill") for status in answers))

    check(after.keys() == {call.page for call in model.ledger}, "every page has a result")
    check(all(statuses[page][0] == 429 and statuses[page][-1] == 200 for page in THROTTLED), "a 429 was retried")
    check(statuses["memo/2"] == [400], "the 400 was not retried")
    for page, number in [*before.items(), *after.items()]:
        check(model.calls(page)[-1].number == number, f"{page} was not called again once its result was recorded")
    print(f"No recorded call was repeated: the {len(before)} results from before the kill were all kept.")


def main(stack: ExitStack) -> None:
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="peeklock-documents-"))
    model = stack.enter_context(StandIn())
    stack.callback(model.shutdown)
    work = [sys.executable, str(Path(__file__).with_name("worker.py"))]

    server = Peeklock(stack, folder)
    worker = spawn(stack, [*work, server.address, model.url], subprocess.DEVNULL)
    binding = {"source": "documents", "orchestration": "review", "contractVersions": list(READERS)}
    server.api("PUT", "/taskhub/binding?binding=documents", binding)
    print("Started Peeklock, a worker, and a local stand-in for a model. No real model is called.")

    send(server, "memo", "1", MEMO)
    wait("memo to start", lambda: model.ledger)
    wait("memo's pages", lambda: server.awaits_approval("memo"))
    print("  Its pages are done, and it waits for an approval.")
    send(server, "scan", "3", SCAN)
    show_dead_letter(server)
    send(server, "lease", "2", LEASE)

    wait("the slow call", lambda: model.calls(SLOW) and "lease/1" in server.recorded())
    before = server.recorded()
    for process in server.process, worker:
        process.kill()
        process.wait()
    print(f"Killed the server and the worker with SIGKILL, with {len(before)} results recorded and {SLOW} in mid-call.")

    server = Peeklock(stack, folder)
    spawn(stack, [*work, server.address, model.url], subprocess.DEVNULL)
    wait("the other pages", lambda: server.awaits_approval("lease"))
    print("Started both again. The rest of lease is done, and memo still waits.")
    for run in RUNS:
        approve(server, run)
    audit(model, before, server.recorded())


def spawn(stack: ExitStack, command: list[str], stdout: int) -> subprocess.Popen[str]:
    process = stack.enter_context(subprocess.Popen(command, stdout=stdout, text=True))
    stack.callback(process.kill)
    return process


def wait(what: str, done: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not done():
        check(time.monotonic() < deadline, f"the wait for {what} ended within a minute")
        time.sleep(0.05)


def check(true: bool, claim: str) -> None:
    if not true:
        sys.exit(f"FAILED. It is not true that {claim}")


if __name__ == "__main__":
    for stop in signal.SIGINT, signal.SIGTERM:
        signal.signal(stop, lambda *_: sys.exit("Stopped."))
    with ExitStack() as cleanup:
        main(cleanup)
