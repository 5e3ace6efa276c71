from datetime import UTC, datetime, timedelta

from azure.servicebus import NEXT_AVAILABLE_SESSION, ServiceBusMessage, ServiceBusReceiveMode, ServiceBusSubQueue
from steps import PATIENCE, bodies, messages, receive, receive_one, send


def test_named_session_gets_only_its_messages_in_order(host, client, session_queue):
    sender = client.get_queue_sender(session_queue)
    for body in ["x1", "y1", "x2"]:
        sender.send_messages(ServiceBusMessage(body, session_id=body[0]))
    receiver = client.get_queue_receiver(session_queue, session_id="x")
    assert bodies(receiver.peek_messages(10)) == ["x1", "x2"]
    received = receive(receiver, 2)
    assert [(str(m), m.session_id) for m in received] == [("x1", "x"), ("x2", "x")]
    for message in received:
        receiver.complete_message(message)
    assert host.counts(session_queue) == {"Active": 1}


def test_next_available_session_passes_over_a_held_one(client, session_queue):
    sender = client.get_queue_sender(session_queue)
    sender.send_messages(messages("x", session_id="x"))
    sender.send_messages(messages("y", session_id="y"))
    options = {"session_id": NEXT_AVAILABLE_SESSION, "max_wait_time": PATIENCE}
    with (
        client.get_queue_receiver(session_queue, **options) as first,
        client.get_queue_receiver(session_queue, **options) as second,
    ):
        assert {r.session.session_id: str(receive_one(r)) for r in (first, second)} == {"x": "x", "y": "y"}


def test_state_and_unsettled_messages_pass_to_the_next_holder(client, session_queue):
    send(client, session_queue, "a", session_id="s")
    with client.get_queue_receiver(session_queue, session_id="s") as receiver:
        assert receiver.session.get_state() is None
        receiver.session.set_state(b"\x00\xff")
        receive_one(receiver)
    with client.get_queue_receiver(session_queue, session_id="s") as receiver:
        message = receive_one(receiver)
        assert (str(message), message.delivery_count) == ("a", 0)
        assert receiver.session.get_state() == b"\x00\xff"
        receiver.session.set_state(None)
        assert receiver.session.get_state() is None


def test_every_settlement_in_a_session(host, client, session_queue):
    send(client, session_queue, "a", "b", "c", session_id="s")
    receiver = client.get_queue_receiver(session_queue, session_id="s")
    a, b, c = receive(receiver, 3)
    receiver.defer_message(a)
    receiver.dead_letter_message(b)
    receiver.abandon_message(c)
    again = receive_one(receiver)
    assert (str(again), again.delivery_count) == ("c", 1)
    receiver.complete_message(again)
    receiver.complete_message(*receiver.receive_deferred_messages(a.sequence_number))
    assert host.counts(session_queue) == {"DeadLetters": 1}
    dead = receive_one(client.get_queue_receiver(session_queue, sub_queue=ServiceBusSubQueue.DEAD_LETTER))
    assert (str(dead), dead.session_id) == ("b", "s")


def test_scheduled_message_reaches_a_deleting_session_receiver(host, client, session_queue):
    delay = timedelta(hours=1)
    client.get_queue_sender(session_queue).schedule_messages(messages("a", session_id="s"), datetime.now(UTC) + delay)
    host.advance(2 * delay)
    mode = ServiceBusReceiveMode.RECEIVE_AND_DELETE
    assert str(receive_one(client.get_queue_receiver(session_queue, session_id="s", receive_mode=mode))) == "a"
    assert host.counts(session_queue) == {}


def test_list_sessions_over_several_pages(client, session_queue):
    assert list(client.list_queue_sessions(session_queue)) == []
    ids = [f"s{n:03}" for n in range(101)]  # the SDK asks for 100 at a time
    sender = client.get_queue_sender(session_queue)
    for session_id in ids:
        sender.send_messages(ServiceBusMessage("a", session_id=session_id))
    assert sorted(client.list_queue_sessions(session_queue)) == ids


def test_list_sessions_whose_state_changed(host, client, session_queue):
    for session_id in ["old", "new"]:
        host.advance(timedelta(hours=2))
        with client.get_queue_receiver(session_queue, session_id=session_id) as receiver:
            receiver.session.set_state("state")
    since = datetime.now(UTC) - timedelta(hours=1)
    assert list(client.list_queue_sessions(session_queue, state_updated_after=since)) == ["new"]
