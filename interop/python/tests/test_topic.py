from datetime import UTC, datetime, timedelta

from azure.servicebus import NEXT_AVAILABLE_SESSION, ServiceBusMessage, ServiceBusSubQueue
from steps import PATIENCE, bodies, messages, receive, receive_one


def test_each_subscription_settles_its_own_copy(host, client):
    topic = host.topic()
    first, second = host.subscription(topic), host.subscription(topic)
    client.get_topic_sender(topic).send_messages(ServiceBusMessage("a"))

    receiver = client.get_subscription_receiver(topic, first)
    message = receive_one(receiver)
    receiver.renew_message_lock(message)
    receiver.complete_message(message)
    assert (host.counts(first, topic), host.counts(second, topic)) == ({}, {"Active": 1})

    receiver = client.get_subscription_receiver(topic, second)
    receiver.dead_letter_message(receive_one(receiver), reason="why")
    dead = receive_one(client.get_subscription_receiver(topic, second, sub_queue=ServiceBusSubQueue.DEAD_LETTER))
    assert (str(dead), dead.dead_letter_reason) == ("a", "why")


def test_rules_choose_and_change_messages(host, client):
    topic = host.topic()
    doubling = {"Name": "r", "Filter": {"Expression": "n > 1"}, "Action": {"Expression": "SET n = n * 2"}}
    by_sql = host.subscription(topic, doubling)
    by_subject = host.subscription(topic, {"Name": "r", "Correlation": {"Subject": "red"}})
    client.get_topic_sender(topic).send_messages(
        [
            ServiceBusMessage("a", subject="red", application_properties={"n": 1}),
            ServiceBusMessage("b", subject="blue", application_properties={"n": 2}),
        ]
    )
    assert bodies(client.get_subscription_receiver(topic, by_subject).peek_messages(10)) == ["a"]
    message = receive_one(client.get_subscription_receiver(topic, by_sql))
    assert (str(message), message.application_properties) == ("b", {b"n": 4, b"RuleName": b"r"})


def test_schedule_and_cancel_on_a_topic(host, client):
    topic = host.topic()
    subscription = host.subscription(topic)
    sender = client.get_topic_sender(topic)
    delay = timedelta(hours=1)
    cancelled, _ = sender.schedule_messages(messages("cancelled", "kept"), datetime.now(UTC) + delay)
    sender.cancel_scheduled_messages(cancelled)
    assert bodies(client.get_queue_receiver(topic).peek_messages(10)) == ["kept"]
    assert host.counts(subscription, topic) == {}
    host.advance(2 * delay)
    assert str(receive_one(client.get_subscription_receiver(topic, subscription))) == "kept"
    assert host.counts(subscription, topic) == {"Locked": 1}


def test_sessions_on_a_subscription(host, client):
    topic = host.topic()
    subscription = host.subscription(topic, RequiresSession=True)
    client.get_topic_sender(topic).send_messages(messages("a", "b", session_id="s"))
    assert list(client.list_subscription_sessions(topic, subscription)) == ["s"]
    options = {"session_id": NEXT_AVAILABLE_SESSION, "max_wait_time": PATIENCE}
    with client.get_subscription_receiver(topic, subscription, **options) as receiver:
        receiver.session.set_state("state")
        assert (receiver.session.session_id, receiver.session.get_state()) == ("s", b"state")
        assert bodies(receive(receiver, 2)) == ["a", "b"]
