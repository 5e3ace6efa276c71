"""The matrix check must be able to fail. The Go suite runs it against the other SDKs."""

import pytest
from azure.servicebus import ServiceBusClient, ServiceBusMessage

import matrix


@pytest.mark.parametrize(
    ("name", "body", "properties", "complaint"),
    [
        ("stranger", matrix.DATA, None, "not a case"),
        ("body-value-string", matrix.TEXT, None, "got"),
        ("fields", matrix.DATA, None, "got"),
        ("null", matrix.DATA, None, "got"),
        ("bool", matrix.DATA, {"p": 1}, "got"),
        ("uri", matrix.DATA, {"p": matrix.URI}, "got"),
    ],
    ids=["id", "body-kind", "fields", "missing-property", "type", "descriptor"],
)
def test_check_refuses_a_wrong_message(host, name, body, properties, complaint):
    topic = host.topic()
    subscription = host.subscription(topic)
    with ServiceBusClient.from_connection_string(host.connection_string, retry_total=0) as client:
        message = ServiceBusMessage(body, message_id=name, application_properties=properties)
        client.get_topic_sender(topic).send_messages(message)
        with pytest.raises(ValueError, match=complaint):
            next(matrix.check(client, topic, subscription))
