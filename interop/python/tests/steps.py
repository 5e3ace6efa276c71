"""Steps that many tests share."""

import time
import uuid
from datetime import timedelta

from azure.servicebus import ServiceBusMessage

LOCK = timedelta(minutes=5)  # outlasts any test, so a lock ends only when the test moves the clock
PAST_LOCK = LOCK + timedelta(seconds=1)
PATIENCE = 60  # seconds to wait for what must come
MOMENT = 0.3  # seconds to wait for what must not


def messages(*bodies, **fields):
    return [ServiceBusMessage(body, **fields) for body in bodies]


def bodies(received):
    return [str(message) for message in received]


def send(client, queue, *bodies, **fields):
    with client.get_queue_sender(queue) as sender:
        sender.send_messages(messages(*bodies, **fields))


def receive(receiver, count):
    """One call may return fewer messages than are ready, so this asks until it has them all."""
    received = []
    while len(received) < count:
        more = receiver.receive_messages(count - len(received), max_wait_time=PATIENCE)
        assert more, f"received {len(received)} of {count} messages"
        received += more
    return received


def receive_one(receiver):
    return receive(receiver, 1)[0]


def eventually(probe):
    """Waits for work that the SDK does in the background, and returns the first true result."""
    deadline = time.monotonic() + PATIENCE
    while not (result := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def fresh():
    """A name that no other test on this host has."""
    return uuid.uuid4().hex


def fields(thing, names):
    return {name: getattr(thing, name) for name in names}


def as_reported(settings):
    """As in Azure, a partitioned entity has the given size in each of 16 partitions."""
    if settings.get("enable_partitioning"):
        return settings | {"max_size_in_megabytes": 16 * settings["max_size_in_megabytes"]}
    return settings


def names(things):
    return [thing.name for thing in things]


def with_key(connection_string, name, key):
    parts = dict(part.split("=", 1) for part in connection_string.split(";") if part)
    parts |= {"SharedAccessKeyName": name, "SharedAccessKey": key}
    return ";".join(map("=".join, parts.items()))
