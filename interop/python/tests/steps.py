"""Steps that many tests share."""

import time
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
