"""Python's part of the matrix in ../README.md: sends its cases, and checks those of any SDK."""

import argparse
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from azure.servicebus import ServiceBusClient, ServiceBusMessage, ServiceBusReceivedMessage
from azure.servicebus.amqp import AmqpAnnotatedMessage, AmqpMessageBodyType, AmqpMessageProperties

DATA = b"\x00\x01\xfe\xff"
TEXT = "héllo ✓"
URI = "https://example.test/a"
ID = UUID("00010203-0405-0607-0809-0a0b0c0d0e0f")
MOMENT = datetime(2024, 2, 29, 1, 2, 3, 4000, UTC)
MOMENT_MILLISECONDS = (MOMENT - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(milliseconds=1)
MOMENT_TICKS = (MOMENT - datetime(1, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1) * 10
SPAN_TICKS = 90 * 10_000_000


def typed(amqp_type: str, value: object) -> dict[str, object]:
    """Left to itself, the SDK writes every integer as an int and every float as a double."""
    return {"TYPE": amqp_type, "VALUE": value}


def described(name: str, sent: object, read: object) -> tuple[object, object]:
    descriptor = f"com.microsoft:{name}"
    return (typed("SYMBOL", descriptor), sent), (descriptor.encode(), read)


NUMBERS = {
    "byte": -7,
    "short": -300,
    "int": -70_000,
    "long": 2**40,
    "ubyte": 200,
    "ushort": 60_000,
    "uint": 4_000_000_000,
    "ulong": 2**41,
    "float": 1.5,
    "double": 0.1,
}

# What is sent, and what the SDK reads: strings come as bytes, and timestamps as milliseconds.
PROPERTIES: dict[str, tuple[Any, object]] = {
    "string": (TEXT, TEXT.encode()),
    "bool": (True, True),
    "null": (None, None),
    **{name: (typed(name.upper(), number), number) for name, number in NUMBERS.items()},
    "timestamp": (MOMENT, MOMENT_MILLISECONDS),
    "uuid": (ID, ID),
    "binary": (bytearray(b"\x00\xff"), b"\x00\xff"),  # the SDK would send bytes as a string
    "timespan": described("timespan", typed("LONG", SPAN_TICKS), SPAN_TICKS),
    "uri": described("uri", URI, URI.encode()),
    "datetime-offset": described("datetime-offset", typed("LONG", MOMENT_TICKS), MOMENT_TICKS),
}

BODIES: dict[str, tuple[dict[str, Any], object]] = {
    "body-data": ({"data_body": DATA}, (AmqpMessageBodyType.DATA, DATA)),
    "body-value-string": ({"value_body": TEXT}, (AmqpMessageBodyType.VALUE, TEXT.encode())),
    "body-value-map": ({"value_body": {"a": 1, "b": "x"}}, (AmqpMessageBodyType.VALUE, {b"a": 1, b"b": b"x"})),
    "body-sequence": ({"sequence_body": [1, "two", 3.5]}, (AmqpMessageBodyType.SEQUENCE, [[1, b"two", 3.5]])),
}

FIELDS: dict[str, Any] = {
    "subject": "s",
    "content_type": "text/plain",
    "correlation_id": "c",
    "to": "t",
    "reply_to": "r",
    "session_id": "k",
    "partition_key": "k",
    "reply_to_session_id": "rs",
    "time_to_live": timedelta(hours=1),
}


def cases() -> Iterator[ServiceBusMessage | AmqpAnnotatedMessage]:
    for name, (body, _) in BODIES.items():
        yield AmqpAnnotatedMessage(properties=AmqpMessageProperties(message_id=name), **body)
    yield ServiceBusMessage(DATA, message_id="fields", **FIELDS)
    for name, (value, _) in PROPERTIES.items():
        yield ServiceBusMessage(DATA, message_id=name, application_properties={"p": value})


def verify(message: ServiceBusReceivedMessage) -> None:
    name = message.message_id or ""
    expect(name, body_of(message), BODIES.get(name, BODIES["body-data"])[1])
    if name == "fields":
        expect(name, {field: getattr(message, field) for field in FIELDS}, FIELDS)
    elif name in PROPERTIES:
        value: Any = (message.application_properties or {}).get(b"p", "no such property")
        if hasattr(value, "descriptor"):
            value = (value.descriptor, value)
        want = PROPERTIES[name][1]
        expect(name, (type(value), value), (type(want), want))  # since True == 1 == 1.0
    elif name not in BODIES:
        raise ValueError(f"{name!r} is not a case")


def body_of(message: ServiceBusReceivedMessage) -> tuple[AmqpMessageBodyType, object]:
    if message.body_type == AmqpMessageBodyType.DATA:
        return message.body_type, b"".join(message.body)
    if message.body_type == AmqpMessageBodyType.SEQUENCE:
        return message.body_type, list(message.body)
    return message.body_type, message.body


def expect(name: str, got: object, want: object) -> None:
    if got != want:
        raise ValueError(f"{name}: got {got!r}, want {want!r}")


def send(client: ServiceBusClient, topic: str) -> None:
    with client.get_topic_sender(topic) as sender:
        for message in cases():
            sender.send_messages(message)
        sender.send_messages(ServiceBusMessage(DATA, message_id="end"))


def check(client: ServiceBusClient, topic: str, subscription: str) -> Iterator[str | None]:
    """Yields the id of each message before "end", once it is checked."""
    with client.get_subscription_receiver(topic, subscription, max_wait_time=60) as receiver:
        for message in receiver:
            receiver.complete_message(message)
            if message.message_id == "end":
                return
            verify(message)
            yield message.message_id
    raise TimeoutError('the message "end" did not come')


def main() -> None:
    parser = argparse.ArgumentParser(prog="run matrix")
    commands = parser.add_subparsers(dest="command", required=True)
    for command, names in {"send": ["connection", "topic"], "check": ["connection", "topic", "subscription"]}.items():
        subparser = commands.add_parser(command)
        for name in names:
            subparser.add_argument(name)
    args = parser.parse_args()
    with ServiceBusClient.from_connection_string(args.connection, retry_total=0) as client:
        if args.command == "send":
            send(client, args.topic)
        else:
            for checked in check(client, args.topic, args.subscription):
                print(checked)


if __name__ == "__main__":
    main()
