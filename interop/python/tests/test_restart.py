from contextlib import contextmanager

import pytest
from azure.servicebus import ServiceBusMessage
from azure.servicebus.exceptions import ServiceBusConnectionError
from steps import bodies, receive, receive_one, send

RETRIES = {"retry_total": 3, "retry_backoff_factor": 0.01}


@contextmanager
def stopped(host):
    host.stop()
    try:
        yield
    finally:
        host.start()


def restart(host):
    host.stop()
    host.start()


def test_lost_connection(host, client, queue):
    with client.get_queue_sender(queue) as sender, client.get_queue_receiver(queue) as receiver, stopped(host):
        with pytest.raises(ServiceBusConnectionError):
            sender.send_messages(ServiceBusMessage("a"))
        with pytest.raises(ServiceBusConnectionError):
            receive_one(receiver)


def test_sender_and_receiver_recover(host, connect, queue):
    client = connect(**RETRIES)
    with client.get_queue_sender(queue) as sender, client.get_queue_receiver(queue) as receiver:
        sender.send_messages(ServiceBusMessage("before"))
        restart(host)
        sender.send_messages(ServiceBusMessage("after"))
        received = receive(receiver, 2)
        assert bodies(received) == ["before", "after"]
        for message in received:
            receiver.complete_message(message)
    assert host.counts(queue) == {}


def test_session_is_accepted_again_with_its_state_and_messages(host, client, session_queue):
    send(client, session_queue, "a", session_id="s")
    with client.get_queue_receiver(session_queue, session_id="s") as receiver:
        receiver.session.set_state("state")
        receive_one(receiver)
        restart(host)
        with pytest.raises(ServiceBusConnectionError):
            receive_one(receiver)
    with client.get_queue_receiver(session_queue, session_id="s") as receiver:
        assert (receiver.session.get_state(), str(receive_one(receiver))) == (b"state", "a")
