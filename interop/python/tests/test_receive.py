from itertools import islice

from azure.servicebus import ServiceBusMessageState, ServiceBusReceiveMode, ServiceBusSubQueue
from steps import MOMENT, PAST_LOCK, PATIENCE, bodies, eventually, receive, receive_one, send


def test_complete(host, client, queue):
    send(client, queue, "a")
    receiver = client.get_queue_receiver(queue)
    message = receive_one(receiver)
    assert host.counts(queue) == {"Locked": 1}
    receiver.complete_message(message)
    assert host.counts(queue) == {}
    assert receiver.receive_messages(max_wait_time=MOMENT) == []


def test_receive_and_delete(host, client, queue):
    send(client, queue, "a", "b")
    received = receive(client.get_queue_receiver(queue, receive_mode=ServiceBusReceiveMode.RECEIVE_AND_DELETE), 2)
    assert [(str(m), m.locked_until_utc) for m in received] == [("a", None), ("b", None)]
    assert host.counts(queue) == {}


def test_iterator_yields_in_order(host, client, queue):
    send(client, queue, "a", "b", "c")
    receiver = client.get_queue_receiver(queue, max_wait_time=PATIENCE)
    seen = []
    for message in islice(receiver, 3):
        seen.append(str(message))
        receiver.complete_message(message)
    assert seen == ["a", "b", "c"]
    assert host.counts(queue) == {}


def test_iterator_ends_at_its_maximum_wait_and_the_receiver_goes_on(client, queue):
    receiver = client.get_queue_receiver(queue, max_wait_time=MOMENT)
    assert list(receiver) == []
    send(client, queue, "a")
    assert bodies(eventually(lambda: list(receiver))) == ["a"]


def test_prefetch_locks_ahead_and_close_gives_back_uncounted(host, client, queue):
    send(client, queue, "a", "b", "c")
    with client.get_queue_receiver(queue, prefetch_count=10) as receiver:
        receiver.complete_message(receive_one(receiver))
        eventually(lambda: host.counts(queue) == {"Locked": 2})
        receiver.peek_messages()  # a round trip, so the SDK has read what it must give back
    rest = receive(client.get_queue_receiver(queue), 2)
    assert [(str(m), m.delivery_count) for m in rest] == [("b", 0), ("c", 0)]


def test_prefetch_renews_its_credit(host, client, queue):
    sent = [str(n) for n in range(50)]
    send(client, queue, *sent)
    receiver = client.get_queue_receiver(queue, prefetch_count=7, max_wait_time=PATIENCE)
    assert bodies(islice(receiver, len(sent))) == sent


def test_peek_pages_and_locks_nothing(host, client, queue):
    send(client, queue, "a", "b", "c")
    receiver = client.get_queue_receiver(queue)
    assert [bodies(receiver.peek_messages(2)) for _ in range(3)] == [["a", "b"], ["c"], []]
    assert bodies(receiver.peek_messages(sequence_number=2)) == ["b"]
    assert host.counts(queue) == {"Active": 3}


def test_abandon_counts_deliveries_up_to_the_limit(host, client):
    queue = host.queue(MaxDeliveryCount=2)
    send(client, queue, "a")
    receiver = client.get_queue_receiver(queue)
    for failed in range(2):
        message = receive_one(receiver)
        assert message.delivery_count == failed
        receiver.abandon_message(message)
    dead = receive_one(client.get_queue_receiver(queue, sub_queue=ServiceBusSubQueue.DEAD_LETTER))
    assert (str(dead), dead.dead_letter_reason) == ("a", "MaxDeliveryCountExceeded")


def test_dead_letter_with_and_without_a_reason(host, client, queue):
    send(client, queue, "a", "b")
    receiver = client.get_queue_receiver(queue)
    a, b = receive(receiver, 2)
    receiver.dead_letter_message(a, reason="why", error_description="how")
    receiver.dead_letter_message(b)

    dead_letters = client.get_queue_receiver(queue, sub_queue=ServiceBusSubQueue.DEAD_LETTER)
    assert bodies(dead_letters.peek_messages(10)) == ["a", "b"]
    dead = receive(dead_letters, 2)
    assert [(m.dead_letter_reason, m.dead_letter_error_description) for m in dead] == [("why", "how"), (None, None)]
    for message in dead:
        dead_letters.complete_message(message)
    assert host.counts(queue) == {}


def test_transfer_dead_letter_queue_can_be_opened(client, queue):
    send(client, queue, "a")
    assert client.get_queue_receiver(queue, sub_queue=ServiceBusSubQueue.TRANSFER_DEAD_LETTER).peek_messages() == []


def defer_all(receiver, count):
    received = receive(receiver, count)
    for message in received:
        receiver.defer_message(message)
    return [message.sequence_number for message in received]


def test_deferred_messages_take_every_settlement(host, client, queue):
    send(client, queue, "a", "b", "c", "d")
    receiver = client.get_queue_receiver(queue)
    numbers = defer_all(receiver, 4)
    assert host.counts(queue) == {"Deferred": 4}
    assert receiver.peek_messages(sequence_number=1)[0].state == ServiceBusMessageState.DEFERRED

    a, b, c, d = receiver.receive_deferred_messages(numbers)
    assert bodies([a, b, c, d]) == ["a", "b", "c", "d"]
    receiver.renew_message_lock(a)
    receiver.complete_message(a)
    receiver.abandon_message(b)
    receiver.defer_message(c)
    receiver.dead_letter_message(d, reason="why", error_description="how")
    assert host.counts(queue) == {"Deferred": 2, "DeadLetters": 1}
    [dead] = client.get_queue_receiver(queue, sub_queue=ServiceBusSubQueue.DEAD_LETTER).peek_messages()
    assert (str(dead), dead.dead_letter_reason, dead.dead_letter_error_description) == ("d", "why", "how")


def test_deferred_receive_and_delete(host, client, queue):
    send(client, queue, "a")
    numbers = defer_all(client.get_queue_receiver(queue), 1)
    deleter = client.get_queue_receiver(queue, receive_mode=ServiceBusReceiveMode.RECEIVE_AND_DELETE)
    assert bodies(deleter.receive_deferred_messages(numbers)) == ["a"]
    assert host.counts(queue) == {}


def test_expired_lock_gives_the_message_back(host, client, queue):
    send(client, queue, "a")
    receiver = client.get_queue_receiver(queue)
    first = receive_one(receiver)
    host.advance(PAST_LOCK)
    second = receive_one(receiver)
    assert (second.sequence_number, second.delivery_count) == (first.sequence_number, 1)
