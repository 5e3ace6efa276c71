"""The Resource Manager routes, through azure-mgmt-servicebus."""

from datetime import timedelta
from functools import partial

import pytest
from azure.core.exceptions import ClientAuthenticationError, HttpResponseError, ResourceNotFoundError
from azure.mgmt.servicebus import ServiceBusManagementClient, models
from azure.servicebus import ServiceBusClient, ServiceBusMessage
from steps import as_reported, fields, fresh, names, receive_one, send

from credential import Credential

GROUP, NAMESPACE = "group", "namespace"
COMMON = {
    "default_message_time_to_live": timedelta(days=2),
    "auto_delete_on_idle": timedelta(days=400),
    "enable_batched_operations": False,
    "user_metadata": "<é & ✓>",
    "status": "Disabled",
}
SENT_TO = {
    "max_size_in_megabytes": 2048,
    "max_message_size_in_kilobytes": 1024,
    "requires_duplicate_detection": True,
    "duplicate_detection_history_time_window": timedelta(minutes=3),
    "enable_partitioning": True,
}
RECEIVED_FROM = {
    "lock_duration": timedelta(seconds=45),
    "max_delivery_count": 3,
    "dead_lettering_on_message_expiration": True,
    "requires_session": True,
}


def manager(host, token):
    url = f"https://{host.namespace}"
    subscription_id = "00000000-0000-0000-0000-000000000000"
    return ServiceBusManagementClient(
        Credential(token), subscription_id, base_url=url, connection_verify=host.ca_file, retry_total=0
    )


@pytest.fixture
def arm(host):
    with manager(host, host.token) as arm:
        yield arm


@pytest.fixture
def client(host):
    with ServiceBusClient.from_connection_string(host.connection_string, retry_total=0) as client:
        yield client


class Resources:
    """The calls for one kind of resource, under one parent."""

    def __init__(self, operations, lister, model, properties, *parents):
        self.get, self.delete, self.list, put = (
            partial(getattr(operations, name), GROUP, NAMESPACE, *parents)
            for name in ("get", "delete", lister, "create_or_update")
        )
        self.put = lambda name, **settings: put(name, model(properties=properties(**settings)))


def queues(arm):
    return Resources(arm.queues, "list_by_namespace", models.SBQueue, models.SBQueueProperties)


def topics(arm):
    return Resources(arm.topics, "list_by_namespace", models.SBTopic, models.SBTopicProperties)


def subscriptions(arm, topic=None):
    topic = topic or topics(arm).put(fresh()).name
    return Resources(arm.subscriptions, "list_by_topic", models.SBSubscription, models.SBSubscriptionProperties, topic)


def rules(arm, topic, subscription):
    return Resources(arm.rules, "list_by_subscriptions", models.Rule, models.Ruleproperties, topic, subscription)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (queues, COMMON | SENT_TO | RECEIVED_FROM),
        (topics, COMMON | SENT_TO | {"support_ordering": False}),
        (subscriptions, COMMON | RECEIVED_FROM | {"dead_lettering_on_filter_evaluation_exceptions": False}),
    ],
)
def test_life_of_an_entity(arm, kind, settings):
    resources, name = kind(arm), fresh()
    created = resources.put(name, **settings)
    assert fields(created.properties, settings) == as_reported(settings)
    assert created.id.endswith(f"/{kind.__name__}/{name}")
    assert f"/resourceGroups/{GROUP}/providers/Microsoft.ServiceBus/namespaces/{NAMESPACE}/" in created.id

    settings = settings | {"status": "Active", "default_message_time_to_live": timedelta(hours=1)}
    resources.put(name, **settings)
    with pytest.raises(HttpResponseError, match="UserMetadata") as refusal:
        resources.put(name, **settings | {"user_metadata": "x" * 1025})
    assert refusal.value.status_code == 400
    assert fields(resources.get(name).properties, settings) == as_reported(settings)

    resources.delete(name)
    resources.delete(name)  # Resource Manager does not mind
    with pytest.raises(ResourceNotFoundError, match=name):
        resources.get(name)


@pytest.mark.parametrize("kind", [queues, topics, subscriptions])
def test_pages(arm, kind):
    resources = kind(arm)
    mine = sorted(resources.put(fresh()).name for _ in range(5))
    everything = names(resources.list())
    assert [name for name in everything if name in mine] == mine
    pages = [names(page) for page in resources.list(skip=1, top=2).by_page()]
    assert pages == [everything[i : i + 2] for i in range(1, len(everything), 2)]


def test_rules(host, arm, client):
    topic = host.topic()
    subscription = host.subscription(topic)
    resources = rules(arm, topic, subscription)
    system_fields = ["correlation_id", "message_id", "to", "reply_to", "label", "session_id", "reply_to_session_id"]
    correlation = {name: name for name in system_fields} | {"content_type": "a/b", "properties": {"k": "v"}}
    resources.put("c", filter_type="CorrelationFilter", correlation_filter=models.CorrelationFilter(**correlation))
    for expression in "n > 0", "n > 1":
        action = models.Action(sql_expression="SET n = n * 10")
        resources.put(
            "s", filter_type="SqlFilter", sql_filter=models.SqlFilter(sql_expression=expression), action=action
        )
    assert [names(page) for page in resources.list(top=2).by_page()] == [["$Default", "c"], ["s"]]
    assert fields(resources.get("c").properties.correlation_filter, correlation) == correlation
    rule = resources.get("s").properties
    assert (rule.sql_filter.sql_expression, rule.action.sql_expression) == ("n > 1", "SET n = n * 10")

    with pytest.raises(HttpResponseError) as refusal:
        resources.put("s", filter_type="SqlFilter", sql_filter=models.SqlFilter(sql_expression="n >"))
    assert refusal.value.status_code == 400
    resources.delete("$Default")
    with pytest.raises(ResourceNotFoundError):
        resources.get("$Default")

    with client.get_topic_sender(topic) as sender:
        sender.send_messages([ServiceBusMessage(str(n), application_properties={"n": n}) for n in (1, 2)])
    with client.get_subscription_receiver(topic, subscription) as receiver:
        assert receive_one(receiver).application_properties == {b"n": 20, b"RuleName": b"s"}


def test_forwarding_and_counts(arm, client, queue):
    source = queues(arm).put(fresh(), forward_to=queue)
    assert source.properties.forward_to == queue
    send(client, source.name, "a")
    with client.get_queue_receiver(queue) as receiver:
        receiver.dead_letter_message(receive_one(receiver))
    send(client, queue, "b", "c")
    target = queues(arm).get(queue).properties
    counts = target.count_details
    assert (target.message_count, counts.active_message_count, counts.dead_letter_message_count) == (3, 2, 1)


def test_a_missing_parent(arm):
    with pytest.raises(ResourceNotFoundError):
        subscriptions(arm, "missing").put("s")
    with pytest.raises(ResourceNotFoundError):
        list(subscriptions(arm, "missing").list())


def test_a_foreign_token(host, arm, queue):
    with manager(host, host.foreign_token) as stranger, pytest.raises(ClientAuthenticationError):
        queues(stranger).delete(queue)
    assert queues(arm).get(queue).name == queue
