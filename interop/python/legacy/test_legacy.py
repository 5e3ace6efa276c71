"""azure-servicebus 7.11.4 knows no emulator: it always uses TLS on port 5671. Each test runs on both its transports."""

import os
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from azure.servicebus import NEXT_AVAILABLE_SESSION, ServiceBusClient, ServiceBusMessage, ServiceBusSubQueue
from azure.servicebus.exceptions import MessageLockLostError, ServiceBusAuthenticationError
from azure.servicebus.management import ServiceBusAdministrationClient, SqlRuleFilter
from steps import LOCK, PAST_LOCK, PATIENCE, bodies, fresh, messages, names, receive, receive_one, send

from credential import Credential
from host import Host


@pytest.fixture(scope="module")
def host():
    try:
        host = Host(os.environ["INTEROP_HOST"], "-listen", "127.0.0.1:5671")
    except RuntimeError as error:
        pytest.exit(f"{error}. These tests need 127.0.0.1:5671: is it taken?", returncode=1)
    with closing(host):
        yield host


@pytest.fixture(params=[False, True], ids=["pyamqp", "uamqp"])
def options(request, host):
    return {"uamqp_transport": request.param, "connection_verify": host.ca_file, "retry_total": 0}


@pytest.fixture
def client(host, options):
    connection_string = f"Endpoint=sb://localhost/;SharedAccessKeyName={host.key_name};SharedAccessKey={host.key}"
    with ServiceBusClient.from_connection_string(connection_string, **options) as client:
        yield client


@pytest.fixture
def queue(host):
    return host.queue(LockDuration=LOCK)


def test_send_and_receive(host, client, queue):
    large = bytes(range(256)) * 800
    with client.get_queue_sender(queue) as sender, client.get_queue_receiver(queue) as receiver:
        sender.send_messages(ServiceBusMessage(large, subject="s", message_id="m", application_properties={"n": 1}))
        sender.send_messages(messages("a", "b"))
        first, *rest = receive(receiver, 3)
    assert b"".join(first.body) == large
    assert (first.subject, first.message_id, first.application_properties) == ("s", "m", {b"n": 1})
    assert (first.sequence_number, bodies(rest)) == (1, ["a", "b"])


def test_receive_and_delete(host, client, queue):
    send(client, queue, "a")
    with client.get_queue_receiver(queue, receive_mode="receiveanddelete") as receiver:
        assert str(receive_one(receiver)) == "a"
    assert host.counts(queue) == {}


def test_settle(host, client, queue):
    send(client, queue, "completed", "abandoned", "deferred", "dead")
    with client.get_queue_receiver(queue) as receiver:
        completed, abandoned, deferred, dead = receive(receiver, 4)
        locked_until = completed.locked_until_utc
        assert receiver.renew_message_lock(completed) >= locked_until
        receiver.complete_message(completed)
        receiver.abandon_message(abandoned)
        receiver.defer_message(deferred)
        receiver.dead_letter_message(dead, reason="why")
        again = receive_one(receiver)
        assert (str(again), again.delivery_count) == ("abandoned", 1)
        receiver.complete_message(*receiver.receive_deferred_messages(deferred.sequence_number))
        assert host.counts(queue) == {"Locked": 1, "DeadLetters": 1}
        host.advance(PAST_LOCK)
        with pytest.raises(MessageLockLostError):
            receiver.renew_message_lock(again)
    with client.get_queue_receiver(queue, sub_queue=ServiceBusSubQueue.DEAD_LETTER) as receiver:
        assert receive_one(receiver).dead_letter_reason == "why"


def test_schedule(host, client, queue):
    delay = timedelta(hours=1)
    with client.get_queue_sender(queue) as sender, client.get_queue_receiver(queue) as receiver:
        cancelled, _ = sender.schedule_messages(messages("cancelled", "kept"), datetime.now(UTC) + delay)
        sender.cancel_scheduled_messages(cancelled)
        assert bodies(receiver.peek_messages(10)) == ["kept"]
        assert host.counts(queue) == {"Scheduled": 1}
        host.advance(2 * delay)
        assert str(receive_one(receiver)) == "kept"


def test_sessions(host, client):
    queue = host.queue(LockDuration=LOCK, RequiresSession=True)
    send(client, queue, "a", "b", session_id="s")
    with client.get_queue_receiver(queue, session_id=NEXT_AVAILABLE_SESSION, max_wait_time=PATIENCE) as receiver:
        receiver.session.set_state("state")
        assert receiver.session.renew_lock() > datetime.now(UTC)
        received = receive(receiver, 2)
        assert (receiver.session.session_id, bodies(received)) == ("s", ["a", "b"])
        for message in received:
            receiver.complete_message(message)
    with client.get_queue_receiver(queue, session_id="s") as receiver:
        assert receiver.session.get_state() == b"state"
    assert host.counts(queue) == {}


def test_tokens(host, options, queue):
    with ServiceBusClient("localhost", Credential(host.token), **options) as client:
        send(client, queue, "a")
    stranger = ServiceBusClient("localhost", Credential(host.foreign_token), **options)
    with stranger, pytest.raises(ServiceBusAuthenticationError):
        send(stranger, queue, "b")
    assert host.counts(queue) == {"Active": 1}


def test_websockets(host, options, queue):
    options |= {"custom_endpoint_address": "sb://localhost:5671"}  # WebSockets, on this port in place of 443
    with ServiceBusClient("localhost", Credential(host.token), **options) as client:
        send(client, queue, "a" * 200_000)
        with client.get_queue_receiver(queue) as receiver:
            message = receive_one(receiver)
            receiver.complete_message(message)
    assert (str(message), host.counts(queue)) == ("a" * 200_000, {})


def test_management(host, client, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", host.ca_file)  # this version's admin client ignores connection_verify
    # Without a port in the endpoint, the admin client would use 443.
    with ServiceBusAdministrationClient.from_connection_string(host.tls_connection_string, retry_total=0) as admin:
        topic = admin.create_topic(fresh()).name
        admin.update_subscription(topic, admin.create_subscription(topic, "s"), max_delivery_count=3)
        admin.create_rule(topic, "s", "r", filter=SqlRuleFilter("sys.Label = @label", {"@label": "red"}))
        admin.delete_rule(topic, "s", "$Default")
        assert names(admin.list_rules(topic, "s")) == ["r"]
        assert admin.get_subscription(topic, "s").max_delivery_count == 3
        with client.get_topic_sender(topic) as sender, client.get_subscription_receiver(topic, "s") as receiver:
            sender.send_messages(messages("a", subject="blue") + messages("b", subject="red"))
            assert admin.get_subscription_runtime_properties(topic, "s").active_message_count == 1
            assert str(receive_one(receiver)) == "b"
        admin.delete_topic(topic)
        assert topic not in names(admin.list_topics())
