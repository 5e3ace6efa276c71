"""The client as production code makes it: over TLS or WebSockets, with a key or a token credential."""

from contextlib import closing

import pytest
from azure.core.exceptions import ClientAuthenticationError
from azure.servicebus import ServiceBusMessage, TransportType
from azure.servicebus.exceptions import ServiceBusConnectionError, ServiceBusError
from steps import PATIENCE, fresh, receive_one, send


@pytest.fixture(params=[TransportType.Amqp, TransportType.AmqpOverWebsocket], ids=["tls", "websocket"])
def options(request, host):
    return {
        "transport_type": request.param,
        "connection_verify": host.ca_file,
        # Over TLS the SDK ignores the endpoint's port, and would use 5671 or 443.
        "custom_endpoint_address": f"sb://{host.namespace}",
        "retry_total": 0,
    }


def round_trip(host, client, queue):
    body = bytes(range(256)) * 800  # many frames and TLS records
    with client.get_queue_sender(queue, socket_timeout=PATIENCE) as sender:
        sender.send_messages(ServiceBusMessage(body))
    with client.get_queue_receiver(queue) as receiver:
        message = receive_one(receiver)
        assert b"".join(message.body) == body
        receiver.renew_message_lock(message)
        receiver.complete_message(message)
    assert host.counts(queue) == {}


def test_a_key(host, connect, queue, options):
    round_trip(host, connect(host.tls_connection_string, **options), queue)


def test_a_token(host, sdk, queue, options):
    with sdk.token_client(host.namespace, host.token, **options) as client:
        round_trip(host, client, queue)


def test_a_foreign_token(host, sdk, queue, options):
    client = sdk.token_client(host.namespace, host.foreign_token, **options)
    # With a custom endpoint, the SDK makes a connection error of any refused token.
    with closing(client), pytest.raises(ServiceBusConnectionError) as refusal:
        send(client, queue, "a")
    assert "CBS Token authentication failed" in str(refusal.value.inner_exception)
    assert host.counts(queue) == {}


def test_without_the_ca(host, connect, queue, options):
    with pytest.raises(ServiceBusError, match="CERTIFICATE_VERIFY_FAILED"):
        send(connect(host.tls_connection_string, **options | {"connection_verify": None}), queue, "a")


def test_management_with_a_token(host, sdk, queue):
    options = {"connection_verify": host.ca_file, "retry_total": 0}
    with sdk.token_admin(host.namespace, host.token, **options) as admin:
        source = admin.create_queue(fresh(), forward_to=queue).name  # sends a second token, for the target
        stranger = sdk.token_admin(host.namespace, host.foreign_token, **options)
        with stranger, pytest.raises(ClientAuthenticationError):
            stranger.delete_queue(source)
        assert admin.get_queue(source).forward_to.endswith(f"/{queue}")
