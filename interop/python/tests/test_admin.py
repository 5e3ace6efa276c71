"""Queues, topics and subscriptions through the admin client. test_admin_rules.py has the rules."""

import hmac
import time
from base64 import b64encode
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import quote_plus

import pytest
from azure.core.exceptions import (
    ClientAuthenticationError,
    HttpResponseError,
    ResourceExistsError,
    ResourceNotFoundError,
)
from azure.servicebus import ServiceBusMessage
from azure.servicebus.exceptions import (
    MessagingEntityDisabledError,
    ServiceBusAuthenticationError,
    ServiceBusAuthorizationError,
)
from azure.servicebus.management import AuthorizationRule
from steps import as_reported, fields, fresh, messages, names, receive, receive_one, send, with_key

COMMON = {
    "default_message_time_to_live": timedelta(days=2, seconds=1.5),
    "auto_delete_on_idle": timedelta(days=400),
    "enable_batched_operations": False,
    "user_metadata": '<é & "✓">',
}
SENT_TO = {
    "max_size_in_megabytes": 2048,
    "max_message_size_in_kilobytes": 1024,
    "duplicate_detection_history_time_window": timedelta(minutes=3),
}
RECEIVED_FROM = {
    "lock_duration": timedelta(seconds=45),
    "max_delivery_count": 3,
    "dead_lettering_on_message_expiration": True,
}
FIXED = {"requires_duplicate_detection": True, "enable_partitioning": True}

# For each kind, the settings that an update may change and those that it may not. None has its default.
SETTINGS = {
    "queue": (COMMON | SENT_TO | RECEIVED_FROM | {"status": "SendDisabled"}, FIXED | {"requires_session": True}),
    "topic": (COMMON | SENT_TO | {"status": "Disabled", "support_ordering": False}, FIXED),
    "subscription": (
        COMMON | RECEIVED_FROM | {"status": "ReceiveDisabled", "dead_lettering_on_filter_evaluation_exceptions": False},
        {"requires_session": True},
    ),
}

PRIMARY, SECONDARY = "p" * 43 + "=", "s" * 43 + "="


class Entities:
    """The admin client's calls for one kind of entity."""

    def __init__(self, admin, kind):
        parent = [admin.create_topic(fresh()).name] if kind == "subscription" else []

        def call(method):
            return lambda *args, **options: getattr(admin, method)(*parent, *args, **options)

        self.create, self.get = call(f"create_{kind}"), call(f"get_{kind}")
        self.update, self.delete = call(f"update_{kind}"), call(f"delete_{kind}")
        self.list, self.list_runtime = call(f"list_{kind}s"), call(f"list_{kind}s_runtime_properties")
        self.changeable, self.fixed = SETTINGS[kind]


@pytest.fixture(params=SETTINGS)
def entities(request, admin):
    return Entities(admin, request.param)


@contextmanager
def refused(status, words):
    with pytest.raises(HttpResponseError, match=words) as refusal:
        yield
    assert refusal.value.status_code == status


def key(name, *rights):
    return AuthorizationRule(
        type="SharedAccessAuthorizationRule",
        claim_type="SharedAccessKey",
        claim_value="None",
        key_name=name,
        rights=list(rights),
        primary_key=PRIMARY,
        secondary_key=SECONDARY,
    )


def test_create_keeps_every_setting(entities):
    name, settings = fresh(), entities.changeable | entities.fixed
    created = entities.create(name, **settings)
    settings = as_reported(settings)
    assert fields(created, settings) == settings
    entities.update(entities.get(name))  # changes nothing
    assert fields(entities.get(name), settings) == settings
    assert [fields(listed, settings) for listed in entities.list() if listed.name == name] == [settings]


def test_update_changes_every_setting(entities):
    plain = entities.create(fresh())
    entities.update(plain)  # sends back "unlimited", rounded
    assert entities.get(plain.name).items() == plain.items()
    entities.update(plain, **entities.changeable)
    assert fields(entities.get(plain.name), entities.changeable) == entities.changeable
    entities.update(plain)
    assert entities.get(plain.name).items() == plain.items()


def test_pages(entities):
    mine = sorted(entities.create(fresh()).name for _ in range(5))
    everything = names(entities.list())
    assert [name for name in everything if name in mine] == mine
    size = len(everything) // 3 + 1
    assert names(entities.list(max_page_size=size)) == everything
    assert names(entities.list_runtime(max_page_size=size)) == everything
    assert names(entities.list(start_index=2)) == everything[2:]


def test_missing_conflicting_and_invalid(entities):
    entity = entities.create(fresh())
    with pytest.raises(ResourceExistsError):
        entities.create(entity.name)
    with refused(400, "UserMetadata"):
        entities.update(entity, user_metadata="x" * 1025)
    for setting, value in entities.fixed.items():
        with refused(400, "cannot be changed"):
            entities.update(entity, **{setting: value})
    assert entities.get(entity.name).items() == entity.items()

    entities.delete(entity.name)
    for call, argument in (entities.get, entity.name), (entities.update, entity), (entities.delete, entity.name):
        with pytest.raises(ResourceNotFoundError):
            call(argument)
    assert entity.name not in names(entities.list())


def test_defaults(admin):
    queue = admin.create_queue(fresh())
    assert (queue.lock_duration, queue.max_delivery_count) == (timedelta(minutes=1), 10)
    assert (queue.max_size_in_megabytes, queue.max_message_size_in_kilobytes) == (1024, 256)
    assert queue.default_message_time_to_live.days == queue.auto_delete_on_idle.days == 10675199
    assert (queue.status, queue.availability_status, queue.forward_to) == ("Active", "Available", None)
    assert admin.create_queue(fresh(), enable_express=True).enable_express


def test_a_name_with_slashes(admin, client):
    name = f"{fresh()}/a/b"
    admin.create_queue(name)
    send(client, name, "a")
    assert admin.get_queue_runtime_properties(name).active_message_count == 1
    assert name in names(admin.list_queues())


def test_an_update_reaches_open_links(host, admin, connect):
    """An update detaches an idle receiver, which needs a retry to attach again. A sender needs none."""
    queue = admin.create_queue(fresh())
    patient = connect(retry_total=1, retry_backoff_factor=0)
    with connect().get_queue_sender(queue.name) as sender, patient.get_queue_receiver(queue.name) as receiver:
        admin.update_queue(queue, max_delivery_count=1)
        sender.send_messages(ServiceBusMessage("a"))
        receiver.abandon_message(receive_one(receiver))
        admin.update_queue(queue, status="SendDisabled")
        with pytest.raises(MessagingEntityDisabledError):
            sender.send_messages(ServiceBusMessage("b"))
    assert host.counts(queue.name) == {"DeadLetters": 1}


def test_forwarding(admin, client, queue):
    topic, graveyard = admin.create_topic(fresh()).name, admin.create_queue(fresh()).name
    admin.create_subscription(topic, "s", forward_to=queue)
    admin.update_queue(admin.get_queue(queue), forward_dead_lettered_messages_to=graveyard)
    source = admin.create_queue(fresh(), forward_to=topic)
    assert source.forward_to.endswith(f"/{topic}")
    assert admin.get_subscription(topic, "s").forward_to.endswith(f"/{queue}")
    assert admin.get_queue(queue).forward_dead_lettered_messages_to.endswith(f"/{graveyard}")

    send(client, source.name, "a")
    receiver = client.get_queue_receiver(queue)
    receiver.dead_letter_message(receive_one(receiver))
    assert str(receive_one(client.get_queue_receiver(graveyard))) == "a"


def test_counts_of_a_queue(admin, client, queue):
    sender, receiver = client.get_queue_sender(queue), client.get_queue_receiver(queue)
    sender.send_messages(messages(*"abcde"))
    sender.schedule_messages(messages("later"), datetime.now(UTC) + timedelta(days=300))
    for message in receive(receiver, 2):
        receiver.dead_letter_message(message)
    runtime = admin.get_queue_runtime_properties(queue)
    counts = {"active": 3, "dead_letter": 2, "scheduled": 1, "transfer": 0, "transfer_dead_letter": 0, "total": 6}
    assert {state: getattr(runtime, f"{state}_message_count") for state in counts} == counts
    assert runtime.size_in_bytes > 0
    assert datetime(2020, 1, 1, tzinfo=UTC) < runtime.created_at_utc <= runtime.updated_at_utc
    assert runtime.created_at_utc <= runtime.accessed_at_utc


def test_counts_of_a_topic(host, admin, client):
    topic = host.topic()
    subscription, _ = host.subscription(topic), host.subscription(topic, {"Name": "r", "Correlation": {"Subject": "s"}})
    sender = client.get_topic_sender(topic)
    sender.send_messages(messages("a", "b", "c"))
    sender.schedule_messages(messages("later"), datetime.now(UTC) + timedelta(days=300))
    runtime = admin.get_topic_runtime_properties(topic)
    assert (runtime.subscription_count, runtime.scheduled_message_count) == (2, 1)
    assert (runtime.sql_filter_count, runtime.correlation_filter_count) == (1, 1)
    runtime = admin.get_subscription_runtime_properties(topic, subscription)
    assert (runtime.active_message_count, runtime.dead_letter_message_count, runtime.total_message_count) == (3, 0, 3)


def test_namespace(admin):
    namespace = admin.get_namespace_properties()
    assert namespace.name
    assert namespace.namespace_type == "Messaging"
    assert namespace.messaging_sku in ("Standard", "Premium")
    assert namespace.created_at_utc <= namespace.modified_at_utc


def test_a_key_of_one_queue(host, admin, connect, queue):
    guarded = admin.create_queue(fresh(), authorization_rules=[key("sender", "Send")])
    (rule,) = admin.get_queue(guarded.name).authorization_rules
    assert (rule.key_name, rule.rights, rule.primary_key, rule.secondary_key) == (
        "sender",
        ["Send"],
        PRIMARY,
        SECONDARY,
    )

    client = connect(with_key(host.connection_string, "sender", SECONDARY))
    send(client, guarded.name, "a")
    with pytest.raises(ServiceBusAuthorizationError):
        receive_one(client.get_queue_receiver(guarded.name))
    with pytest.raises(ServiceBusAuthenticationError):
        send(client, queue, "b")

    admin.update_queue(guarded, authorization_rules=[key("other", "Listen")])
    with pytest.raises(ServiceBusAuthenticationError):
        send(client, guarded.name, "c")
    assert (host.counts(guarded.name), host.counts(queue)) == ({"Active": 1}, {})


def test_a_signature(host, manage, queue):
    resource, expiry = quote_plus(f"sb://{host.namespace}/"), int(time.time()) + 3600
    signature = quote_plus(b64encode(hmac.digest(host.key.encode(), f"{resource}\n{expiry}".encode(), "sha256")))
    token = f"SharedAccessSignature sr={resource}&sig={signature}&se={expiry}&skn={host.key_name}"
    admin = manage(f"Endpoint=sb://{host.namespace};SharedAccessSignature={token}")  # sends it as a bearer token
    assert admin.get_queue(queue).name == queue


def test_unauthorized(host, admin, manage):
    topic = admin.create_topic(fresh(), authorization_rules=[key("user", "Send", "Listen")]).name
    for name, secret in (host.key_name, "wrong"), ("user", PRIMARY):
        stranger = manage(with_key(host.connection_string, name, secret))
        for call in stranger.get_topic, stranger.delete_topic:
            with pytest.raises(ClientAuthenticationError):
                call(topic)
        with pytest.raises(ClientAuthenticationError):
            list(stranger.list_queues())
    assert admin.get_topic(topic).name == topic
