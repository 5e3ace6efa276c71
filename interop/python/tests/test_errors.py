"""Each refusal reaches the application as the SDK's own exception. test_renewal.py has those of lost locks."""

import pytest
from azure.servicebus import NEXT_AVAILABLE_SESSION, ServiceBusMessage
from azure.servicebus.exceptions import (
    MessageAlreadySettled,
    MessageNotFoundError,
    MessageSizeExceededError,
    MessagingEntityDisabledError,
    MessagingEntityNotFoundError,
    OperationTimeoutError,
    ServiceBusAuthenticationError,
    ServiceBusError,
    ServiceBusQuotaExceededError,
    SessionCannotBeLockedError,
)
from steps import MOMENT, PATIENCE, receive_one, send


def test_held_session(client, session_queue):
    with client.get_queue_receiver(session_queue, session_id="s"), pytest.raises(SessionCannotBeLockedError):
        receive_one(client.get_queue_receiver(session_queue, session_id="s"))


def test_no_session_comes_free(client, session_queue):
    receiver = client.get_queue_receiver(session_queue, session_id=NEXT_AVAILABLE_SESSION, max_wait_time=MOMENT)
    with pytest.raises(OperationTimeoutError), receiver:
        pass


def test_missing_message(client, queue):
    with pytest.raises(MessageNotFoundError):
        client.get_queue_receiver(queue).receive_deferred_messages(7)
    with pytest.raises(MessageNotFoundError):
        client.get_queue_sender(queue).cancel_scheduled_messages(7)


def test_missing_entity(host, client):
    # The SDK makes this of any refused token, 404 included. Its own live tests expect the same of Azure.
    with pytest.raises(ServiceBusAuthenticationError):
        send(client, "missing", "a")
    with pytest.raises(ServiceBusAuthenticationError):
        receive_one(client.get_subscription_receiver(host.topic(), "missing"))


def test_entity_deleted_under_an_open_receiver(host, client, queue):
    with client.get_queue_receiver(queue) as receiver:
        assert receiver.peek_messages() == []
        host.delete_queue(queue)
        with pytest.raises(MessagingEntityNotFoundError):
            receiver.peek_messages()


def test_oversized_message(host, client, queue):
    with pytest.raises(MessageSizeExceededError):
        client.get_queue_sender(queue).send_messages(ServiceBusMessage(bytes(256 * 1024 + 1)))
    assert host.counts(queue) == {}


def test_disabled_entity(host, client):
    queue = host.queue(SendDisabled=True, ReceiveDisabled=True)
    with pytest.raises(MessagingEntityDisabledError):
        send(client, queue, "a")
    with pytest.raises(MessagingEntityDisabledError):
        receive_one(client.get_queue_receiver(queue))


def test_entity_disabled_under_an_open_sender(host, client, queue):
    with client.get_queue_sender(queue) as sender:
        host.queue(queue, SendDisabled=True)
        with pytest.raises(MessagingEntityDisabledError):
            sender.send_messages(ServiceBusMessage("a"))


def test_full_entity(host, client):
    queue = host.queue(MaxSizeInMegabytes=1)
    sender = client.get_queue_sender(queue)
    quarter = bytes(250_000)
    for _ in range(4):
        sender.send_messages(ServiceBusMessage(quarter))
    with pytest.raises(ServiceBusQuotaExceededError):
        sender.send_messages(ServiceBusMessage(quarter))
    assert host.counts(queue) == {"Active": 4}


def test_bad_key(host, connect, queue):
    with pytest.raises(ServiceBusAuthenticationError):
        send(connect(host.connection_string.replace(f"SharedAccessKey={host.key}", "SharedAccessKey=bad")), queue, "a")
    assert host.counts(queue) == {}


def test_second_settlement(host, client, queue):
    send(client, queue, "a")
    receiver = client.get_queue_receiver(queue)
    message = receive_one(receiver)
    receiver.complete_message(message)
    with pytest.raises(MessageAlreadySettled):
        receiver.abandon_message(message)
    assert host.counts(queue) == {}


def test_wrong_use_of_sessions(client, queue, session_queue):
    with pytest.raises(ServiceBusError, match="amqp:not-allowed"):
        send(client, session_queue, "no session id")
    with pytest.raises(ServiceBusError, match="amqp:not-allowed"):
        client.get_queue_receiver(session_queue).receive_messages(max_wait_time=PATIENCE)
    with pytest.raises(ServiceBusError, match="amqp:not-allowed"):
        client.get_queue_receiver(queue, session_id="s").receive_messages(max_wait_time=PATIENCE)
