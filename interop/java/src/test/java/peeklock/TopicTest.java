package peeklock;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;

import com.azure.messaging.servicebus.ServiceBusFailureReason;
import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.ServiceBusRuleManagerClient;
import com.azure.messaging.servicebus.administration.models.CorrelationRuleFilter;
import com.azure.messaging.servicebus.administration.models.CreateRuleOptions;
import com.azure.messaging.servicebus.administration.models.FalseRuleFilter;
import com.azure.messaging.servicebus.administration.models.RuleProperties;
import com.azure.messaging.servicebus.administration.models.SqlRuleAction;
import com.azure.messaging.servicebus.administration.models.SqlRuleFilter;
import com.azure.messaging.servicebus.administration.models.TrueRuleFilter;
import com.azure.messaging.servicebus.models.SubQueue;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class TopicTest extends Fixture {
    @BeforeEach
    void createTopic() {
        host.topic(TOPIC);
        host.subscription(TOPIC, "all", Map.of());
        host.subscription(TOPIC, "some", Map.of());
    }

    @Test
    void eachSubscriptionSettlesItsOwnCopy() {
        closeLater(connect().sender().topicName(TOPIC).buildClient()).sendMessages(messages("a", "b"));
        var all = subscriber(connect(), "all");
        var some = subscriber(connect(), "some");
        all.complete(receiveOne(all));
        receive(some, 2).forEach(some::deadLetter);

        assertEquals(List.of("b"), peek(all));
        var dead = connect().receiver().topicName(TOPIC).subscriptionName("some").subQueue(SubQueue.DEAD_LETTER_QUEUE);
        assertEquals(List.of("a", "b"), bodies(receive(receiver(dead), 2)));
    }

    @Test
    void aTopicSchedulesAndCancels() {
        var sender = sender(TOPIC);
        sender.cancelScheduledMessage(sender.scheduleMessage(new ServiceBusMessage("cancelled"), inAnHour()));
        sender.scheduleMessage(new ServiceBusMessage("kept"), inAnHour());
        var all = subscriber(connect(), "all");
        assertEquals(List.of(), peek(all));
        host.advance(Duration.ofHours(2));
        assertEquals("kept", body(receiveOne(all)));
    }

    @Test
    void aSubscriptionHasSessions() {
        host.subscription(TOPIC, "ordered", Map.of("RequiresSession", true));
        sender(TOPIC).sendMessage(new ServiceBusMessage("a").setSessionId("ann"));
        var sessions = closeLater(connect().sessionReceiver().topicName(TOPIC).subscriptionName("ordered").buildClient());
        var receiver = closeLater(sessions.acceptNextSession());
        receiver.setSessionState(new byte[] {1});
        assertArrayEquals(new byte[] {1}, receiver.getSessionState());
        assertEquals("ann", receiveOne(receiver).getSessionId());
    }

    @Test
    void aSqlRuleSelectsAndActsOnItsOwnCopy() {
        var rules = rules();
        rules.deleteRule("$Default");
        rules.createRule("big", new CreateRuleOptions(new SqlRuleFilter("total > 10"))
            .setAction(new SqlRuleAction("SET size = 'big'")));
        sender(TOPIC).sendMessages(List.of(order("small", 5), order("big", 50)));

        var some = subscriber(connect(), "some");
        assertEquals(List.of("big"), peek(some));
        assertEquals("big", receiveOne(some).getApplicationProperties().get("size"));
        assertEquals(Map.of("total", 50), subscriber(connect(), "all").peekMessage(2).getApplicationProperties());
    }

    @Test
    void aCorrelationRuleSelects() {
        var filter = new CorrelationRuleFilter().setLabel("order");
        filter.getProperties().put("total", 5);
        var rules = rules();
        rules.deleteRule("$Default");
        rules.createRule("five", new CreateRuleOptions(filter));
        sender(TOPIC).sendMessages(List.of(order("no subject", 5), order("match", 5).setSubject("order"),
            order("other total", 6).setSubject("order")));
        assertEquals(List.of("match"), peek(subscriber(connect(), "some")));
    }

    @Test
    void rulesAreListedAsTheyWereCreated() {
        var correlation = new CorrelationRuleFilter("c").setMessageId("m").setTo("t").setReplyTo("r").setLabel("l")
            .setSessionId("s").setReplyToSessionId("rs").setContentType("ct");
        correlation.getProperties().put("p", 1L);
        var rules = rules();
        rules.createRule("correlation", new CreateRuleOptions(correlation));
        rules.createRule("never", new CreateRuleOptions(new FalseRuleFilter()));
        rules.createRule("sql", new CreateRuleOptions(new SqlRuleFilter("a = 1")).setAction(new SqlRuleAction("SET b = 2")));

        var listed = rules.listRules().stream().collect(Collectors.toMap(RuleProperties::getName, rule -> rule));
        assertEquals(Set.of("$Default", "correlation", "never", "sql"), listed.keySet());
        assertInstanceOf(TrueRuleFilter.class, listed.get("$Default").getFilter());
        assertInstanceOf(FalseRuleFilter.class, listed.get("never").getFilter());
        assertEquals(correlation.toString(), listed.get("correlation").getFilter().toString());
        assertEquals("a = 1", ((SqlRuleFilter) listed.get("sql").getFilter()).getSqlExpression());
        assertEquals("SET b = 2", ((SqlRuleAction) listed.get("sql").getAction()).getSqlExpression());
    }

    @Test
    void badRulesAreRefused() {
        var rules = rules();
        assertFails(ServiceBusFailureReason.MESSAGING_ENTITY_ALREADY_EXISTS,
            () -> rules.createRule("$Default", new CreateRuleOptions()));
        assertFails(ServiceBusFailureReason.MESSAGING_ENTITY_NOT_FOUND, () -> rules.deleteRule("missing"));
        assertRefused("position", () -> rules.createRule("bad", new CreateRuleOptions(new SqlRuleFilter("a = = 1"))));
        assertEquals(1, rules.listRules().stream().count());
    }

    private ServiceBusRuleManagerClient rules() {
        return closeLater(connect().ruleManager().topicName(TOPIC).subscriptionName("some").buildClient());
    }

    private static ServiceBusMessage order(String body, int total) {
        var message = new ServiceBusMessage(body);
        message.getApplicationProperties().put("total", total);
        return message;
    }
}
