"""Durable Task's SDK, through its plain clients and those for the managed scheduler."""

import asyncio
import json
import time
import uuid
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import grpc
import pytest
from azure.servicebus import ServiceBusClient, ServiceBusMessage
from durabletask import task
from durabletask.azuremanaged.client import DurableTaskSchedulerClient
from durabletask.azuremanaged.worker import DurableTaskSchedulerWorker
from durabletask.client import AsyncTaskHubGrpcClient, OrchestrationQuery
from durabletask.client import OrchestrationStatus as Status
from durabletask.entities import EntityInstanceId
from durabletask.grpc_options import GrpcChannelOptions
from durabletask.internal.orchestrator_service_pb2 import GetInstanceRequest
from durabletask.internal.orchestrator_service_pb2_grpc import TaskHubSidecarServiceStub
from durabletask.worker import VersioningOptions, VersionMatchStrategy

from credential import Credential


class Hub:
    """A task hub of one test's own."""

    def __init__(self, host, stack):
        self.name = uuid.uuid4().hex
        self._host, self._stack = host, stack
        self._options = {"host_address": host.address, "taskhub": self.name, "secure_channel": False}
        self.client = self.connect()

    def connect(self, credential=None, **options):
        client = DurableTaskSchedulerClient(**self._options, token_credential=credential, **options)
        return self._stack.enter_context(client)

    def work(self, orchestrators, activities=(), version=None, **options):
        worker = self._stack.enter_context(
            DurableTaskSchedulerWorker(**self._options, token_credential=None, **options)
        )
        for orchestrator in orchestrators:
            worker.add_orchestrator(orchestrator)
        for activity in activities:
            worker.add_activity(activity)
        if version:
            worker.use_versioning(VersioningOptions(version=version, match_strategy=VersionMatchStrategy.STRICT))
            worker.use_work_item_filters()
        worker.start()

    def start(self, orchestrator, **options):
        return self.client.schedule_new_orchestration(orchestrator, **options)

    def started(self, orchestrator, **options):
        return self.client.wait_for_orchestration_start(self.start(orchestrator, **options)).instance_id

    def end(self, instance):
        return self.client.wait_for_orchestration_completion(instance)

    def output(self, instance):
        state = self.end(instance)
        state.raise_if_failed()
        return state.get_output()

    def status(self, instance):
        return self.client.get_orchestration_state(instance).runtime_status

    def api(self, method, route, body=None, **query):
        parameters = "".join(f"&{name}={value}" for name, value in query.items())
        return self._host.api(method, f"/taskhub{route}?taskhub={self.name}{parameters}", body)


@pytest.fixture
def hub(host):
    with ExitStack() as stack:
        hub = Hub(host, stack)
        yield hub
    hub.api("DELETE", "")


def refusal(call, *args, **options):
    with pytest.raises(grpc.RpcError) as caught:
        call(*args, **options)
    return caught.value.code()


def square(_, n):
    return n * n


def squares(ctx, n):
    return sum((yield task.when_all([ctx.call_activity(square, input=i) for i in range(n)])))


def listen(ctx, name):
    ctx.set_custom_status("listening")
    return (yield ctx.wait_for_external_event(name))


def test_a_fan_out_of_a_thousand_and_sub_orchestrations(hub):
    def both(ctx, _):
        return (yield task.when_all([ctx.call_sub_orchestrator(squares, input=n) for n in (3, 1000)]))

    hub.work([both, squares], [square])
    instance = hub.start(both, tags={"team": "blue"})
    assert hub.output(instance) == [5, 332_833_500]
    assert hub.client.get_orchestration_history(instance)[1].tags == {"team": "blue"}
    assert hub.client.purge_orchestration(instance).deleted_instance_count == 3
    assert hub.client.get_orchestration_state(instance) is None


def test_retries_and_a_rewind_through_a_child(hub):
    calls = Counter()
    policy = task.RetryPolicy(first_retry_interval=timedelta(milliseconds=10), max_number_of_attempts=3)

    def flaky(_, failures):
        calls[failures] += 1
        if calls[failures] <= failures:
            raise ValueError("busy")
        return failures

    def inner(ctx, _):
        first = yield ctx.call_activity(flaky, input=1, retry_policy=policy)
        return first + (yield ctx.call_activity(flaky, input=3, retry_policy=policy))

    def outer(ctx, _):
        return (yield ctx.call_sub_orchestrator(inner, instance_id="inner"))

    hub.work([outer, inner], [flaky])
    instance = hub.start(outer)
    assert "busy" in hub.end(instance).failure_details.message
    steps = hub.api("GET", "/history", instance="inner")["steps"]
    assert [(step["status"], len(step["retries"])) for step in steps] == [("completed", 1), ("failed", 2)]
    hub.client.rewind_orchestration(instance, reason="mended")
    assert hub.output(instance) == 4
    assert calls == {1: 2, 3: 4}


def test_timers_and_scheduled_starts_follow_the_brokers_clock(hub, host):
    def sleeper(ctx, _):
        began = ctx.current_utc_datetime
        yield ctx.create_timer(timedelta(days=10))  # which the SDK splits
        return (ctx.current_utc_datetime - began).days

    hub.work([sleeper])
    host.api("POST", "/clock/advance", {"by": "2d"})
    instance = hub.start(sleeper, start_at=datetime.now(UTC) + timedelta(days=1))
    hub.started(sleeper)
    state = hub.client.get_orchestration_state(instance)
    assert state.runtime_status == Status.PENDING
    assert abs(state.created_at.replace(tzinfo=UTC) - datetime.now(UTC)) < timedelta(hours=1)
    host.api("POST", "/clock/advance", {"by": "12d"})
    assert hub.output(instance) == 10


def test_events_suspension_termination_and_restart(hub):
    def tell(ctx, target):
        ctx.send_event(target, "GO", data="sent")
        yield ctx.create_timer(timedelta())

    hub.work([listen, tell])
    instance = hub.started(listen, input="go")
    assert hub.client.get_orchestration_state(instance).get_custom_status() == "listening"
    assert refusal(hub.start, listen, instance_id=instance) == grpc.StatusCode.ALREADY_EXISTS
    hub.client.suspend_orchestration(instance)
    hub.output(hub.start(tell, input=instance))
    assert hub.status(instance) == Status.SUSPENDED
    hub.client.resume_orchestration(instance)
    assert hub.output(instance) == "sent"

    assert hub.client.restart_orchestration(instance) == instance
    other = hub.client.restart_orchestration(instance, restart_with_new_instance_id=True)
    hub.client.terminate_orchestration(instance, output="enough")
    assert (hub.status(instance), hub.output(instance)) == (Status.TERMINATED, "enough")
    with pytest.raises(TimeoutError):
        hub.client.wait_for_orchestration_completion(other, timeout=0.1)
    hub.client.raise_orchestration_event(other, "go", data=1)
    assert hub.output(other) == 1


def test_continue_as_new_keeps_events_and_drops_history(hub):
    def collect(ctx, seen):
        seen = [*seen, (yield ctx.wait_for_external_event("item"))]
        if len(seen) == 20:
            return seen
        ctx.continue_as_new(seen, save_events=True)

    hub.work([collect])
    instance = hub.start(collect, input=[])
    for i in range(20):
        hub.client.raise_orchestration_event(instance, "item", data=i)
    assert hub.output(instance) == list(range(20))
    assert len(hub.client.get_orchestration_history(instance)) < 7


def test_each_version_goes_to_its_worker(hub):
    def worker_of(version):
        def which(_, __):
            return version

        def report(ctx, _):
            return [ctx.version, (yield ctx.call_activity(which))]

        hub.work([report], [which], version=version)

    first, second = hub.start("report", version="1.0"), hub.start("report", version="2.0")
    worker_of("2.0")
    assert hub.output(second) == ["2.0", "2.0"]
    assert hub.status(first) == Status.PENDING
    worker_of("1.0")
    assert hub.output(first) == ["1.0", "1.0"]


def test_queries_and_purges(hub):
    since = datetime.now(UTC) - timedelta(minutes=1)
    hub.work([squares, listen], [square])
    ended = {hub.end(hub.start(squares, input=n)).instance_id for n in range(1, 6)}
    waiting = hub.started(listen, input="never")

    def query(**options):
        return {s.instance_id for s in hub.client.get_all_orchestration_states(OrchestrationQuery(**options))}

    assert query(max_instance_count=2, created_time_from=since) == {*ended, waiting}
    assert query(runtime_status=[Status.RUNNING]) == {waiting}
    assert query(created_time_to=since) == set()
    first = hub.client.list_instance_ids([Status.COMPLETED], completed_time_from=since, page_size=3)
    rest = hub.client.list_instance_ids([Status.COMPLETED], continuation_token=first.continuation_token)
    assert (sorted(first.items + rest.items), rest.continuation_token) == (sorted(ended), None)
    assert refusal(hub.client.purge_orchestration, waiting) == grpc.StatusCode.FAILED_PRECONDITION
    assert hub.client.purge_orchestrations_by(created_time_from=since).deleted_instance_count == 5
    assert query() == {waiting}


def test_entities_are_refused_by_name(hub):
    counter = EntityInstanceId("counter", "a")

    def count(ctx, _):
        yield ctx.call_entity(counter, "add")

    hub.work([count])
    assert "durable entities are not supported" in hub.end(hub.start(count)).failure_details.message
    assert refusal(hub.client.signal_entity, counter, "add") == grpc.StatusCode.UNIMPLEMENTED


def test_a_message_starts_a_run_that_waits_for_an_approval(hub, host, queue):
    def review(ctx, document):
        return [document, (yield ctx.wait_for_external_event("peeklock.approval"))]

    hub.work([review])
    hub.api("PUT", "/binding", {"source": queue, "orchestration": "review", "contractVersions": ["1"]}, binding="docs")
    envelope = {"operationId": "op-7", "messageType": "document", "contractVersion": "1"}
    with ServiceBusClient.from_connection_string(host.connection_string) as bus, bus.get_queue_sender(queue) as sender:
        sender.send_messages(
            ServiceBusMessage(json.dumps({"pages": 2}), message_id="m", application_properties=envelope)
        )
    while not hub.client.get_orchestration_state("m"):
        time.sleep(0.01)
    assert refusal(hub.client.raise_orchestration_event, "m", "Peeklock.Approval") == grpc.StatusCode.PERMISSION_DENIED
    stamp = hub.api("POST", "/decide", {"decision": "approved"}, instance="m")
    assert hub.output("m") == [{**envelope, "body": {"pages": 2}}, stamp]
    assert stamp["operation"] == "op-7"


def test_a_bearer_token_is_verified(hub, host):
    assert hub.connect(Credential(host.token)).get_orchestration_state("none") is None
    stranger = hub.connect(Credential(host.foreign_token))
    assert refusal(stranger.get_orchestration_state, "none") == grpc.StatusCode.UNAUTHENTICATED


def test_tls_is_served_on_the_same_port(hub, host):
    trusting = grpc.ssl_channel_credentials(Path(host.ca_file).read_bytes())
    instance = hub.start("unserved")
    with grpc.secure_channel(host.namespace, trusting) as channel:
        answer = TaskHubSidecarServiceStub(channel).GetInstance(
            GetInstanceRequest(instanceId=instance), metadata=[("taskhub", hub.name)]
        )
    assert answer.orchestrationState.name == "unserved"


def test_hundreds_of_waits_share_a_connection_that_pings(hub, host):
    hub.work([listen])
    instance = hub.started(listen, input="go")

    async def wait():
        options = GrpcChannelOptions(keepalive_time_ms=100, keepalive_permit_without_calls=True)
        metadata = [("taskhub", hub.name)]
        async with AsyncTaskHubGrpcClient(host_address=host.address, metadata=metadata, channel_options=options) as c:
            waits = asyncio.gather(*(c.wait_for_orchestration_completion(instance) for _ in range(300)))
            await asyncio.sleep(1)  # for the pings
            await c.raise_orchestration_event(instance, "go", data=1)
            return await waits

    assert [state.get_output() for state in asyncio.run(wait())] == [1] * 300
