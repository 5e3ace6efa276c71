from datetime import UTC, datetime, timedelta

import pytest
from azure.core.exceptions import HttpResponseError, ResourceExistsError, ResourceNotFoundError
from azure.servicebus import ServiceBusMessage
from azure.servicebus.management import (
    CorrelationRuleFilter,
    FalseRuleFilter,
    SqlRuleAction,
    SqlRuleFilter,
    TrueRuleFilter,
)
from steps import bodies, names, receive_one

VALUES = {
    "string": "<é & ✓>",
    "int": -7,
    "long": 1 << 40,
    "double": 2.0,
    "boolean": True,
    "time": datetime(2024, 2, 29, 1, 2, 3, tzinfo=UTC),
    "duration": timedelta(days=1, seconds=90),
}
PARAMETERS = {f"@{name}": value for name, value in VALUES.items()}
SYSTEM_FIELDS = ["correlation_id", "message_id", "to", "reply_to", "label", "session_id", "reply_to_session_id"]
FILTERS = {
    "correlation": CorrelationRuleFilter(
        **{name: name for name in SYSTEM_FIELDS}, content_type="a/b", properties=VALUES
    ),
    "false": FalseRuleFilter(),
    "sql": SqlRuleFilter(" AND ".join(f"[{name}] = @{name}" for name in VALUES), PARAMETERS),
    "true": TrueRuleFilter(),
}
ACTION = SqlRuleAction("; ".join(f"SET [{name}] = @{name}" for name in VALUES), PARAMETERS)


@pytest.fixture
def subscription(host):
    topic = host.topic()
    return topic, host.subscription(topic)


def content(part):
    """What a filter or action says, with the type of each value, since 2 == 2.0 and 1 == True."""
    said = {name: value for name, value in vars(part).items() if value and name != "requires_preprocessing"}
    if isinstance(part, FalseRuleFilter):
        del said["sql_expression"]  # the SDK writes 1>1, and Azure 1=0
    values = said.get("parameters", said.get("properties", {}))
    return type(part), said, {name: type(value) for name, value in values.items()}


def test_every_filter_and_type_comes_back(admin, subscription):
    for name, given in FILTERS.items():
        created = admin.create_rule(*subscription, name, filter=given, action=ACTION)
        for rule in created, admin.get_rule(*subscription, name):
            assert (rule.name, content(rule.filter), content(rule.action)) == (name, content(given), content(ACTION))

    default, *listed = admin.list_rules(*subscription, max_page_size=2)
    assert (default.name, type(default.filter), default.action) == ("$Default", TrueRuleFilter, None)
    assert [content(rule.filter) for rule in listed] == [content(given) for given in FILTERS.values()]


def test_rules_take_effect(admin, client, subscription):
    sender, receiver = client.get_topic_sender(subscription[0]), client.get_subscription_receiver(*subscription)

    def publish(*numbers):
        sender.send_messages([ServiceBusMessage(str(n), application_properties={"n": n}) for n in numbers])

    admin.delete_rule(*subscription, "$Default")
    rule = admin.create_rule(
        *subscription,
        "r",
        filter=SqlRuleFilter("n > @n", {"@n": 1}),
        action=SqlRuleAction("SET n = n * @by", {"@by": 10}),
    )
    publish(1, 2)
    message = receive_one(receiver)
    assert message.application_properties == {b"n": 20, b"RuleName": b"r"}
    receiver.complete_message(message)

    rule.filter, rule.action = CorrelationRuleFilter(properties={"n": 3}), None
    admin.update_rule(*subscription, rule)
    publish(3, 4)
    assert bodies(receiver.peek_messages(10, sequence_number=1)) == ["3"]
    assert admin.get_rule(*subscription, "r").action is None


def test_missing_conflicting_and_invalid(admin, subscription):
    rule = admin.create_rule(*subscription, "r")
    with pytest.raises(ResourceExistsError):
        admin.create_rule(*subscription, "r")
    with pytest.raises(HttpResponseError) as refusal:
        admin.create_rule(*subscription, "bad", filter=SqlRuleFilter("n >"))
    assert refusal.value.status_code == 400

    admin.delete_rule(*subscription, "r")
    for call, argument in (admin.get_rule, "r"), (admin.update_rule, rule), (admin.delete_rule, "r"):
        with pytest.raises(ResourceNotFoundError):
            call(*subscription, argument)
    with pytest.raises(ResourceNotFoundError):
        admin.create_rule(subscription[0], "missing", "r")
    assert names(admin.list_rules(*subscription)) == ["$Default"]
