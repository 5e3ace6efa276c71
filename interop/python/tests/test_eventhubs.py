"""Event Hubs' SDK, sync and async."""

import os
import uuid
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import azure.eventhub
import azure.eventhub.aio
import pytest
from azure.eventhub import EventData, TransportType
from azure.eventhub.amqp import AmqpAnnotatedMessage
from azure.eventhub.exceptions import AuthenticationError, ConnectError, ConnectionLostError, EventDataSendError
from hubs import PARTITIONS, Hub, create_hub
from steps import PATIENCE, eventually, fields, with_key

from blocking import running_loop

KEYS = ["a", "device-1", "0123456789abc", "é"]


@pytest.fixture(params=["sync", "async"])
def hub(request, host):
    with ExitStack() as stack:
        if request.param == "sync":
            yield Hub(host, create_hub(host), stack, azure.eventhub)
        else:
            yield Hub(host, create_hub(host), stack, azure.eventhub.aio, stack.enter_context(running_loop()))


def test_send_to_a_partition(hub):
    hub.producer.send_event(EventData("a"), partition_id="2")
    hub.send("b", "c", partition_id="2")
    received = hub.read(partition_id="2").take(3)
    assert [(e.sequence_number, e.body_as_str()) for e in received] == [(0, "a"), (1, "b"), (2, "c")]


def test_whole_batches_go_round_the_partitions(hub):
    for _ in range(8):
        hub.send("a", "b", "c", partition_id=None)
    assert hub.counts() == [6, 6, 6, 6]


def test_a_key_keeps_to_one_partition_in_order(hub):
    for key in KEYS:
        hub.send("1", partition_key=key)
    for key in KEYS:
        hub.producer.send_event(EventData("2"), partition_key=key)
    assert [[f"{e.partition_key.decode()} {e.body_as_str()}" for e in held] for held in hub.read_all()] == [
        ["device-1 1", "0123456789abc 1", "device-1 2", "0123456789abc 2"],
        ["é 1", "é 2"],
        ["a 1", "a 2"],
        [],
    ]


def test_a_buffered_producer_chooses_the_partition_of_a_key_itself(hub):
    """Its rule is neither the service's, as in the test above, nor that of the JavaScript SDK."""
    failures = []
    on_error = hub.callback(lambda _events, _partition, error: failures.append(error))
    buffered = hub.connect("Producer", buffered_mode=True, on_success=hub.callback(lambda *_: None), on_error=on_error)
    for key in KEYS * 2:
        buffered.send_event(EventData(key), partition_key=key)
    buffered.flush()
    assert failures == []
    assert [[e.body_as_str() for e in held] for held in hub.read_all()] == [
        ["a", "device-1"] * 2,
        ["0123456789abc", "é"] * 2,
        [],
        [],
    ]


def test_a_batch_filled_to_the_advertised_limit(hub):
    producer = hub.connect("Producer", socket_timeout=PATIENCE)
    batch, sent = producer.create_batch(partition_id="0"), []
    assert batch.max_size_in_bytes == 1 << 20
    for size in (2000, 100, 1):
        with suppress(ValueError):
            while True:
                batch.add(EventData(body := os.urandom(size)))
                sent.append(body)
    producer.send_batch(batch)
    assert [b"".join(e.body) for e in hub.read().take(len(sent))] == sent


def test_an_event_that_is_too_large(hub):
    with pytest.raises(EventDataSendError, match="LinkMessageSizeExceeded"):
        hub.connect("Producer", socket_timeout=PATIENCE).send_event(EventData(bytes(1 << 20)), partition_id="0")
    assert hub.producer.get_partition_properties("0")["is_empty"]


def test_bodies_fields_and_properties_come_back_as_sent(hub):
    sent = EventData(b"\x00\x01\xfe\xff")
    sent.message_id, sent.correlation_id, sent.content_type = "m", "c", "text/plain"
    sent.properties = {b"text": "✓".encode(), b"yes": True, b"none": None, b"small": -1, b"large": 2**30}
    sent.properties |= {b"part": 0.1, b"id": uuid.uuid4()}
    value = AmqpAnnotatedMessage(value_body={b"a": 1, b"b": b"x"}, footer={b"sum": b"f"})
    sequence = AmqpAnnotatedMessage(sequence_body=[[1, b"two"], [3.5]], annotations={b"mine": b"m"})
    hub.producer.send_batch([sent, value, sequence], partition_id="0")
    a, b, c = hub.read().take(3)
    names = ["message_id", "correlation_id", "content_type", "properties"]
    assert (b"".join(a.body), fields(a, names)) == (b"\x00\x01\xfe\xff", fields(sent, names))
    assert (b.body, b.raw_amqp_message.footer) == ({b"a": 1, b"b": b"x"}, {b"sum": b"f"})
    assert (list(c.body), c.raw_amqp_message.annotations[b"mine"]) == ([[1, b"two"], [3.5]], b"m")


def test_each_group_reads_everything(hub):
    hub.send("a", "b")
    for reader in [hub.read(group) for group in ("$Default", "billing", "BILLING")]:
        assert reader.bodies(2) == ["a", "b"]


@pytest.mark.parametrize("by", ["offset", "sequence_number", "enqueued_time"])
def test_start_after_an_event_or_at_it(hub, by):
    everything, sent = hub.read(), []
    for body in "abc":
        hub.send(body)
        sent.extend(everything.take())
        eventually(lambda: datetime.now(UTC) > sent[-1].enqueued_time + timedelta(milliseconds=2))  # times must differ
    position = getattr(sent[1], by)
    after, at = (hub.read(starting_position=position, starting_position_inclusive=i) for i in (False, True))
    assert (after.bodies(), at.bodies(2)) == (["c"], ["b", "c"])


def test_start_at_the_end(hub):
    hub.send("before")
    reader = hub.read(starting_position="@latest")
    hub.await_readers(1)
    hub.send("after")
    assert reader.bodies() == ["after"]


def test_owner_levels(hub):
    def assert_put_out(reader):
        with pytest.raises(ConnectionLostError, match="amqp:link:stolen"):
            reader.take()
        reader.close()

    hub.send("a")
    bystander, holder = hub.read("billing"), hub.read()
    assert bystander.bodies() == holder.bodies() == ["a"]
    for level in (1, 1, 2):
        newcomer = hub.read(owner_level=level)
        assert newcomer.bodies() == ["a"]
        assert_put_out(holder)
        holder = newcomer
    assert_put_out(hub.read(owner_level=1))
    assert_put_out(hub.read())
    hub.send("b")
    assert bystander.bodies() == holder.bodies() == ["b"]


def test_properties_asked_for_and_tracked(hub):
    about = hub.producer.get_eventhub_properties()
    assert (about["eventhub_name"], about["partition_ids"]) == (hub.name, PARTITIONS)
    assert abs(about["created_at"] - datetime.now(UTC)) < timedelta(seconds=PATIENCE)
    empty = hub.producer.get_partition_properties("0")
    assert (empty["is_empty"], empty["last_enqueued_sequence_number"], empty["last_enqueued_offset"]) == (
        True,
        -1,
        "-1",
    )

    hub.send("a", "b", "c")
    reader = hub.read(track_last_enqueued_event_properties=True)
    last = reader.take(3)[2]
    assert reader.last_enqueued.pop("retrieval_time") >= last.enqueued_time
    assert reader.last_enqueued == {"sequence_number": 2, "offset": last.offset, "enqueued_time": last.enqueued_time}
    assert hub.producer.get_partition_properties("0") == {
        "eventhub_name": hub.name,
        "id": "0",
        "is_empty": False,
        "beginning_sequence_number": 0,
        "last_enqueued_sequence_number": 2,
        "last_enqueued_offset": last.offset,
        "last_enqueued_time_utc": last.enqueued_time,
    }


@pytest.mark.parametrize("transport", [TransportType.Amqp, TransportType.AmqpOverWebsocket], ids=["tls", "websocket"])
def test_over_tls(host, hub, transport):
    options = {
        "connection_string": host.tls_connection_string,
        "transport_type": transport,
        "connection_verify": host.ca_file,
        # Over TLS the SDK ignores the endpoint's port, and would use 5671 or 443.
        "custom_endpoint_address": f"sb://{host.namespace}",
    }
    body = "x" * (200 << 10)  # many frames and TLS records
    hub.connect("Producer", socket_timeout=PATIENCE, **options).send_batch([EventData(body)], partition_id="0")
    assert hub.read(client=options).bodies() == [body]


def test_a_missing_hub(hub):
    producer = hub.connect("Producer", eventhub_name="missing")
    for call in (lambda: producer.send_event(EventData("a")), producer.get_eventhub_properties):
        with pytest.raises(AuthenticationError):
            call()


def test_a_missing_partition(hub):
    with pytest.raises(ConnectError, match="Status code: 400"):  # the SDK drops the description
        hub.producer.get_partition_properties("4")


# The async SDK reports neither: it takes a failed attach for its own closing, and tries again.
@pytest.mark.parametrize("hub", ["sync"], indirect=True)
def test_readers_that_are_refused(hub):
    with pytest.raises(ConnectionLostError, match="ConsumerGroups/missing' could not be found"):
        hub.read("missing").take()
    with pytest.raises(ConnectError, match="argument-error"):
        hub.read(starting_position=7).take()


def test_a_wrong_key(host, hub):
    wrong = with_key(host.connection_string, host.key_name, "wrong")
    with pytest.raises(AuthenticationError):
        hub.connect("Producer", wrong).send_event(EventData("a"), partition_id="0")
    with pytest.raises(AuthenticationError):
        hub.read(client={"connection_string": wrong}).take()
    assert hub.producer.get_partition_properties("0")["is_empty"]


def test_a_reader_goes_on_after_a_restart_and_gets_nothing_twice(host, hub):
    hub.send("a")
    reader = hub.read(client={"retry_total": 1000, "retry_mode": "fixed", "retry_backoff_factor": 0.05})
    assert reader.bodies() == ["a"]
    host.stop()
    host.start()
    hub.connect("Producer").send_event(EventData("b"), partition_id="0")
    assert reader.bodies() == ["b"]
