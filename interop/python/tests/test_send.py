from datetime import UTC, datetime, timedelta

import pytest
from azure.servicebus import ServiceBusMessage, ServiceBusMessageState, ServiceBusSubQueue
from azure.servicebus.amqp import AmqpAnnotatedMessage
from azure.servicebus.exceptions import MessageSizeExceededError
from steps import LOCK, bodies, messages, receive, receive_one, send

import matrix

HOUR = timedelta(hours=1)


def test_broker_stamps_a_message(client, queue):
    slack = timedelta(seconds=1)  # the wire rounds times
    before = datetime.now(UTC) - slack
    client.get_queue_sender(queue).send_messages(ServiceBusMessage("a", message_id="m"))
    message = receive_one(client.get_queue_receiver(queue))
    after = datetime.now(UTC) + slack

    assert (str(message), message.message_id, message.sequence_number, message.delivery_count) == ("a", "m", 1, 0)
    assert message.state == ServiceBusMessageState.ACTIVE
    assert message.lock_token
    assert before <= message.enqueued_time_utc <= after
    assert before <= message.locked_until_utc - LOCK <= after
    assert (message.time_to_live, message.expires_at_utc) == (None, None)


def test_every_body_field_and_property_type_comes_back(client, queue):
    cases = list(matrix.cases())
    client.get_queue_sender(queue).send_messages(cases)
    for message in receive(client.get_queue_receiver(queue), len(cases)):
        matrix.verify(message)


def test_annotations_footer_and_several_data_sections_come_back(client, queue):
    sent = AmqpAnnotatedMessage(data_body=[b"a", b"b"], annotations={"note": 1}, footer={"sum": 2})
    client.get_queue_sender(queue).send_messages(sent)
    got = receive_one(client.get_queue_receiver(queue)).raw_amqp_message
    assert (list(got.body), got.annotations[b"note"], got.footer) == ([b"a", b"b"], 1, {b"sum": 2})


def test_full_batch_arrives_in_order(client, queue):
    sender = client.get_queue_sender(queue)
    batch = sender.create_message_batch()
    assert batch.max_size_in_bytes == 256 * 1024
    sent = [f"{n:>10000}" for n in range(26)]
    for message in messages(*sent):
        batch.add_message(message)
    with pytest.raises(MessageSizeExceededError):
        batch.add_message(ServiceBusMessage(sent[0]))
    sender.send_messages(batch)
    assert bodies(receive(client.get_queue_receiver(queue), len(sent))) == sent


def test_large_message_where_the_queue_allows_it(host, client):
    queue = host.queue(MaxMessageSizeInKilobytes=102_400)
    body = bytes(range(256)) * 8192
    client.get_queue_sender(queue).send_messages(ServiceBusMessage(body))
    assert b"".join(receive_one(client.get_queue_receiver(queue)).body) == body


def test_schedule_and_cancel(host, client, queue):
    sender, receiver = client.get_queue_sender(queue), client.get_queue_receiver(queue)
    due = datetime.now(UTC).replace(microsecond=0) + HOUR
    _, cancelled = sender.schedule_messages(messages("kept", "cancelled"), due)
    sender.send_messages(ServiceBusMessage("annotated", scheduled_enqueue_time_utc=due))
    sender.cancel_scheduled_messages(cancelled)

    assert [(str(m), m.state, m.scheduled_enqueue_time_utc) for m in receiver.peek_messages(10)] == [
        ("kept", ServiceBusMessageState.SCHEDULED, due),
        ("annotated", ServiceBusMessageState.SCHEDULED, due),
    ]
    assert host.counts(queue) == {"Scheduled": 2}
    host.advance(HOUR)
    assert sorted(bodies(receive(receiver, 2))) == ["annotated", "kept"]


def test_duplicate_is_dropped_within_the_window(host, client):
    queue = host.queue(RequiresDuplicateDetection=True, DuplicateDetectionWindow=HOUR)
    sender = client.get_queue_sender(queue)
    sender.send_messages(ServiceBusMessage("first", message_id="m"))
    sender.send_messages(ServiceBusMessage("duplicate", message_id="m"))
    host.advance(2 * HOUR)
    sender.send_messages(ServiceBusMessage("later", message_id="m"))
    assert bodies(client.get_queue_receiver(queue).peek_messages(10)) == ["first", "later"]


def test_expired_message_is_dead_lettered(host, client):
    queue = host.queue(DeadLetterOnExpiration=True)
    send(client, queue, "a", time_to_live=HOUR)
    host.advance(2 * HOUR)
    dead = receive_one(client.get_queue_receiver(queue, sub_queue=ServiceBusSubQueue.DEAD_LETTER))
    assert (str(dead), dead.dead_letter_reason) == ("a", "TTLExpiredException")


def test_received_message_can_be_sent_again(client, queue):
    sender, receiver = client.get_queue_sender(queue), client.get_queue_receiver(queue)
    sender.send_messages(ServiceBusMessage("a"))
    first = receive_one(receiver)
    sender.send_messages(first)
    second = receive_one(receiver)
    assert (str(second), second.sequence_number) == ("a", 2)
    assert second.lock_token != first.lock_token


def test_messages_and_dead_letters_are_forwarded(host, client, queue):
    middle = host.queue(ForwardDeadLetteredMessagesTo=queue)
    send(client, host.queue(ForwardTo=middle), "a")
    receiver = client.get_queue_receiver(middle)
    receiver.dead_letter_message(receive_one(receiver), reason="why")
    message = receive_one(client.get_queue_receiver(queue))
    assert (str(message), message.dead_letter_reason, message.dead_letter_source) == ("a", "why", middle)


def test_partitioned_queue_tells_duplicates_by_id_and_key(host, client):
    queue = host.queue(EnablePartitioning=True, RequiresDuplicateDetection=True)
    sender = client.get_queue_sender(queue)
    for key in "xyx":
        sender.send_messages(ServiceBusMessage(key, message_id="m", partition_key=key))
    assert bodies(client.get_queue_receiver(queue).peek_messages(10)) == ["x", "y"]
