"""Apache Qpid Proton knows AMQP 1.0 and nothing of Service Bus. It signs in with SASL PLAIN."""

import time
from contextlib import closing
from uuid import UUID

import proton
import pytest
from azure.servicebus import ServiceBusClient
from proton import Condition, ConnectionException, Delivery, Described, Message, symbol
from proton.handlers import TransactionHandler
from proton.reactor import AtMostOnce, Filter
from proton.utils import BlockingConnection, LinkDetached, SendException
from steps import PATIENCE, eventually, receive

import matrix


def dial(host, key):
    options = {"user": host.key_name, "password": key, "allowed_mechs": "PLAIN", "allow_insecure_mechs": True}
    return closing(BlockingConnection(f"amqp://{host.address}", timeout=PATIENCE, **options))


@pytest.fixture
def connection(host):
    with dial(host, host.key) as connection:
        yield connection


def settle(connection, receiver, outcome, condition=None, **flags):
    """Settles the oldest delivery and waits for the broker's answer, which the blocking API cannot."""
    delivery = receiver.fetcher.unsettled.popleft()
    delivery.local.condition = condition
    for flag, value in flags.items():
        setattr(delivery.local, flag, value)
    delivery.update(outcome)
    connection.wait(lambda: delivery.settled)
    assert (delivery.remote_state, delivery.remote.condition) == (outcome, None)
    delivery.settle()


def test_send_receive_and_accept(host, connection, queue):
    connection.create_sender(queue).send(Message(body="a"))
    receiver = connection.create_receiver(queue)
    message = receiver.receive()
    assert (message.body, message.delivery_count, message.annotations["x-opt-sequence-number"]) == ("a", 0, 1)
    settle(connection, receiver, Delivery.ACCEPTED)
    assert host.counts(queue) == {}


def test_at_most_once_receives_and_deletes(host, connection, queue):
    connection.create_sender(queue).send(Message(body="a"))
    assert connection.create_receiver(queue, options=AtMostOnce()).receive().body == "a"
    assert host.counts(queue) == {}


def test_release_modify_and_reject(connection, queue):
    connection.create_sender(queue).send(Message(body="a"))
    receiver = connection.create_receiver(queue)
    receiver.receive()
    settle(connection, receiver, Delivery.RELEASED)
    assert receiver.receive().delivery_count == 0
    settle(connection, receiver, Delivery.MODIFIED, failed=True, annotations={symbol("tried"): True})
    message = receiver.receive()
    assert (message.delivery_count, message.properties) == (1, {"tried": True})
    settle(connection, receiver, Delivery.REJECTED, Condition("example:unreadable", "how"))
    dead = connection.create_receiver(f"{queue}/$DeadLetterQueue").receive()
    assert (dead.body, dead.properties["DeadLetterReason"]) == ("a", "example:unreadable")


def test_undeliverable_here_defers(host, connection, queue):
    connection.create_sender(queue).send(Message(body="a"))
    receiver = connection.create_receiver(queue)
    receiver.receive()
    settle(connection, receiver, Delivery.MODIFIED, undeliverable=True)
    assert host.counts(queue) == {"Deferred": 1}


def test_session_by_source_filter(connection, session_queue):
    sender = connection.create_sender(session_queue)
    for session_id in "xy":
        sender.send(Message(body=session_id, group_id=session_id))
    only_y = Filter({symbol("com.microsoft:session-filter"): "y"})
    assert connection.create_receiver(session_queue, options=only_y).receive().body == "y"


def test_topic(host, connection):
    topic = host.topic()
    subscriptions = [host.subscription(topic) for _ in range(2)]
    connection.create_sender(topic).send(Message(body="a"))
    for subscription in subscriptions:
        assert connection.create_receiver(f"{topic}/Subscriptions/{subscription}").receive().body == "a"


def test_batch_delete_through_the_management_node(host, connection, queue):
    sender = connection.create_sender(queue)
    for body in "abc":
        sender.send(Message(body=body))
    node = f"{queue}/$management"
    replies = connection.create_receiver(node, name="replies")
    cutoff = proton.timestamp((time.time() + 60) * 1000)
    connection.create_sender(node).send(
        Message(
            id="request",
            properties={"operation": "com.microsoft:batch-delete-messages"},
            body={"message-count": proton.int32(2), "enqueued-time-utc": cutoff},
        )
    )
    reply = replies.receive()
    assert (reply.correlation_id, reply.properties["statusCode"], reply.body) == ("request", 200, {"message-count": 2})
    assert connection.create_receiver(queue).receive().body == "c"


class Outcomes(TransactionHandler):
    last = None

    def on_transaction_committed(self, event):
        self.last = "commit"

    def on_transaction_aborted(self, event):
        self.last = "abort"


@pytest.mark.parametrize(("ending", "left"), [("commit", {"Active": 2}), ("abort", {"Active": 1})])
def test_transaction_settles_and_sends_together(host, connection, queue, ending, left):
    sender = connection.create_sender(queue)
    sender.send(Message(body="a"))
    receiver = connection.create_receiver(queue)
    receiver.receive()

    outcomes = Outcomes()
    transaction = connection.container.declare_transaction(connection.conn, outcomes)
    connection.wait(lambda: transaction.id)
    work = [receiver.fetcher.unsettled.popleft()]
    transaction.accept(work[0])
    work += [transaction.send(sender.link, Message(body=body)) for body in "bc"]
    connection.wait(lambda: all(delivery.remote_state for delivery in work))
    assert host.counts(queue) == {"Locked": 1}

    getattr(transaction, ending)()
    connection.wait(lambda: outcomes.last)
    assert outcomes.last == ending
    connection.close()  # writes the release that Proton adds to an abort
    eventually(lambda: host.counts(queue) == left)


# Proton, unlike the SDK, shows the AMQP type of what it reads.
VALUES = {
    "string": matrix.TEXT,
    "bool": True,
    "null": None,
    "byte": proton.byte(-7),
    "short": proton.short(-300),
    "int": proton.int32(-70_000),
    "long": 2**40,
    "ubyte": proton.ubyte(200),
    "ushort": proton.ushort(60_000),
    "uint": proton.uint(4_000_000_000),
    "ulong": proton.ulong(2**41),
    "float": proton.float32(1.5),
    "double": 0.1,
    "timestamp": proton.timestamp(1_709_168_523_004),
    "uuid": UUID(bytes=bytes(range(16))),
    "binary": b"\x00\xff",
    "timespan": Described(symbol("com.microsoft:timespan"), 900_000_000),
    "uri": Described(symbol("com.microsoft:uri"), matrix.URI),
    "datetime-offset": Described(symbol("com.microsoft:datetime-offset"), 638_447_653_230_040_000),
}


def with_types(values):
    copies = {name: bytes(value) if isinstance(value, memoryview) else value for name, value in values.items()}
    return {name: (type(value), value) for name, value in copies.items()}


def test_types_that_no_sdk_writes_come_back(connection, queue):
    values = {
        "symbol": symbol("s"),
        "char": proton.char("✓"),
        "decimal32": proton.decimal32(1),
        "decimal64": proton.decimal64(2),
        "decimal128": proton.decimal128(bytes(range(16))),
    }
    connection.create_sender(queue).send(Message(id=7, properties=values, body=[values]))
    message = connection.create_receiver(queue).receive()
    assert message.id == 7
    assert with_types(message.properties) == with_types(message.body[0]) == with_types(values)


def test_properties_from_the_sdk_keep_their_types(host, connection, queue):
    cases = [case for case in matrix.cases() if case.application_properties]
    with ServiceBusClient.from_connection_string(host.connection_string, retry_total=0) as client:
        client.get_queue_sender(queue).send_messages(cases)
    receiver = connection.create_receiver(queue)
    got = {}
    for _ in cases:
        message = receiver.receive()
        got |= with_types({message.id: message.properties["p"]})
    assert got == with_types(VALUES)


def test_properties_reach_the_sdk(host, connection, queue):
    sender = connection.create_sender(queue)
    for name, value in VALUES.items():
        sender.send(Message(id=name, properties={"p": value}, body=matrix.DATA, inferred=True))
    with ServiceBusClient.from_connection_string(host.connection_string, retry_total=0) as client:
        for message in receive(client.get_queue_receiver(queue), len(VALUES)):
            matrix.verify(message)


def test_bad_key(host):
    with pytest.raises(ConnectionException, match="amqp:unauthorized-access"), dial(host, "bad"):
        pass


def test_missing_queue(connection):
    with pytest.raises(LinkDetached, match="amqp:not-found"):
        connection.create_sender("missing")


def test_refused_message_leaves_the_link_open(host, connection, session_queue):
    sender = connection.create_sender(session_queue)
    with pytest.raises(SendException) as refusal:
        sender.send(Message(body="no session id"))
    assert refusal.value.state == Delivery.REJECTED
    sender.send(Message(body="a", group_id="s"))
    assert host.counts(session_queue) == {"Active": 1}
