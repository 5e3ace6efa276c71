"""The workflow, and the worker that runs it: worker.py PEEKLOCK_ADDRESS MODEL_URL."""

import logging
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

import requests
from durabletask import task
from durabletask.worker import ConcurrencyOptions, TaskHubGrpcWorker

Json = dict[str, Any]

CALLS_AT_ONCE = 3
CALLS_PER_SECOND = 5
RETRY = task.RetryPolicy(first_retry_interval=timedelta(seconds=1), backoff_coefficient=2, max_number_of_attempts=5)

# How to find the pages in each version of the contract. Keep an old one while its messages may be waiting.
READERS: dict[str, Callable[[Json], list[str]]] = {
    "1": lambda body: body["text"].split("\f"),
    "2": lambda body: body["pages"],
}

turnstile = threading.Lock()


def review(ctx: task.OrchestrationContext, message: Json) -> Any:
    """The orchestration. It is replayed from its history, so it does no I/O of its own."""
    texts = READERS[message["contractVersion"]](message["body"])
    pages = [{"page": f"{message['operationId']}/{n}", "text": text} for n, text in enumerate(texts, 1)]
    answers = yield task.when_all([ctx.call_activity(summarize, input=page, retry_policy=RETRY) for page in pages])
    ctx.set_custom_status("awaiting approval")
    approval = yield ctx.wait_for_external_event("peeklock.approval")
    ctx.set_custom_status(approval["decision"])
    if approval["decision"] != "approved":
        return {"approval": approval, "summaries": []}
    return {"approval": approval, "summaries": [answer["summary"] for answer in answers if "summary" in answer]}


def summarize(_: task.ActivityContext, page: Json) -> Any:
    """The activity: one model call. Once its result is recorded, it never runs again."""
    with turnstile:
        time.sleep(1 / CALLS_PER_SECOND)
    response = requests.post(sys.argv[2], json=page, timeout=120)
    # The SDK retries every exception. A 400 would only fail again, so it is returned as a result.
    if response.status_code != 400:
        response.raise_for_status()
    return response.json()


if __name__ == "__main__":
    with TaskHubGrpcWorker(
        host_address=sys.argv[1],
        concurrency_options=ConcurrencyOptions(maximum_concurrent_activity_work_items=CALLS_AT_ONCE),
        log_handler=logging.StreamHandler(sys.stdout),  # which demo.py discards
    ) as worker:
        worker.add_orchestrator(review)
        worker.add_activity(summarize)
        worker.start()  # type: ignore[no-untyped-call]
        with suppress(KeyboardInterrupt):
            threading.Event().wait()
