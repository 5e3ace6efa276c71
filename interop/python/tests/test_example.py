"""examples/documents, by the command that its README gives."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from durabletask.client import TaskHubGrpcClient
from durabletask.worker import TaskHubGrpcWorker

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples" / "documents"


def test_the_documents_example(tmp_path):
    ready = {"EXAMPLE_PYTHON": sys.executable, "EXAMPLE_BINARY": os.environ.get("INTEROP_BINARY", "")}
    environment = {**os.environ, **ready, "TMPDIR": str(tmp_path)}
    # Its children share its standard error, so this would not return if it left one running.
    done = subprocess.run(["examples/documents/run"], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    # How many results are recorded by the kill, and which other calls it cuts off, depends on timing.
    shown = (EXAMPLE / "README.md").read_text().split("```text\n")[1].split("```")[0]
    for line in shown.splitlines():
        pattern = re.sub(r"\d+(?=\\ (results|calls))", r"\\d+", re.escape(line))
        assert re.search(f"^{pattern}", done.stdout, re.MULTILINE), f"{line!r} is not in:\n{done.stdout}"
    assert not list(tmp_path.glob("peeklock-*"))


def test_its_audit_fails_if_a_recorded_call_is_repeated(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    from demo import audit
    from stand_in import Call

    answers = [("memo/1", 429), ("memo/2", 400), ("lease/2", 429), ("lease/2", 200), ("memo/1", 200)]
    ledger = [Call(number, *answer) for number, answer in enumerate(answers, 1)]
    model = SimpleNamespace(ledger=ledger, calls=lambda page: [call for call in ledger if call.page == page])
    before = {"memo/1": 5, "memo/2": 2, "lease/2": 4}
    audit(model, before, before)

    ledger.append(Call(6, "memo/1", 200))
    for after in before, {**before, "memo/1": 6}:  # the result was kept, or was lost
        with pytest.raises(SystemExit, match="memo/1 was not called again"):
            audit(model, before, after)


def test_an_early_rejection_counts_and_a_later_approval_does_not(monkeypatch, host):
    monkeypatch.syspath_prepend(EXAMPLE)
    from worker import review

    def summarize(_, page):
        return {"summary": page["text"]}

    hub = {"host_address": host.address, "metadata": [("taskhub", "example")]}
    with TaskHubGrpcClient(**hub) as client, TaskHubGrpcWorker(**hub) as worker:
        message = {"operationId": "memo", "contractVersion": "2", "body": {"pages": ["Hello"]}}
        run = client.schedule_new_orchestration(review, input=message)
        first, _ = (
            host.api("POST", f"/taskhub/decide?taskhub=example&instance={run}", {"decision": decision})
            for decision in ("rejected", "approved")
        )
        worker.add_orchestrator(review)
        worker.add_activity(summarize)
        worker.start()
        assert client.wait_for_orchestration_completion(run).get_output() == {"approval": first, "summaries": []}
    host.api("DELETE", "/taskhub?taskhub=example")


def test_it_pins_the_versions_that_are_tested():
    pins = {line for line in (EXAMPLE / "requirements.txt").read_text().splitlines() if not line.startswith("#")}
    assert pins <= set((ROOT / "interop/python/requirements.txt").read_text().splitlines())
