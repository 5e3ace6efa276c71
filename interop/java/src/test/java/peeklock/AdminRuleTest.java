package peeklock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static peeklock.AdminTest.assertInvalid;
import static peeklock.AdminTest.assertMissing;

import com.azure.core.exception.ResourceExistsException;
import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.administration.models.CorrelationRuleFilter;
import com.azure.messaging.servicebus.administration.models.CreateRuleOptions;
import com.azure.messaging.servicebus.administration.models.CreateSubscriptionOptions;
import com.azure.messaging.servicebus.administration.models.FalseRuleFilter;
import com.azure.messaging.servicebus.administration.models.RuleProperties;
import com.azure.messaging.servicebus.administration.models.SqlRuleAction;
import com.azure.messaging.servicebus.administration.models.SqlRuleFilter;
import com.azure.messaging.servicebus.administration.models.TrueRuleFilter;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Rules through the admin client, which sends every parameter and property as a string. */
class AdminRuleTest extends TrustedFixture {
    @Test
    void everyFilterComesBack() {
        String topic = freshTopic("s");
        var correlation = new CorrelationRuleFilter("c").setMessageId("m").setTo("t").setReplyTo("r").setLabel("l")
            .setSessionId("s").setReplyToSessionId("rs").setContentType("a/b");
        correlation.getProperties().put("k", "<é & ✓>");
        var sql = new SqlRuleFilter("k = @k");
        sql.getParameters().put("@k", "<é & ✓>");
        Map.of("correlation", correlation, "sql", sql, "true", new TrueRuleFilter(), "false", new FalseRuleFilter())
            .forEach((name, filter) -> {
                var options = new CreateRuleOptions(filter).setAction(new SqlRuleAction("SET k = 1"));
                for (var rule : List.of(create(topic, name, options), admin.getRule(topic, "s", name))) {
                    assertEquals(name, rule.getName());
                    assertInstanceOf(filter.getClass(), rule.getFilter());
                    assertEquals(filter.toString(), rule.getFilter().toString());
                    assertEquals("SET k = 1", assertInstanceOf(SqlRuleAction.class, rule.getAction()).getSqlExpression());
                }
            });
        assertEquals(correlation, admin.getRule(topic, "s", "correlation").getFilter());
        assertEquals(sql.getParameters(), ((SqlRuleFilter) admin.getRule(topic, "s", "sql").getFilter()).getParameters());
    }

    @Test
    void rulesTakeEffect() {
        String topic = freshTopic();
        var options = new CreateRuleOptions(new SqlRuleFilter("sys.Label = 'red'")).setAction(new SqlRuleAction("SET n = 7"));
        admin.createSubscription(topic, "s", "r", new CreateSubscriptionOptions(), options);
        var sender = closeLater(connect().sender().topicName(topic).buildClient());
        var receiver = receiver(connect().receiver().topicName(topic).subscriptionName("s"));
        var colours = Stream.of("blue", "red").map(colour -> new ServiceBusMessage(colour).setSubject(colour)).toList();
        sender.sendMessages(colours);
        assertEquals(Map.of("n", 7L, "RuleName", "r"), receiveOne(receiver).getApplicationProperties());

        admin.updateRule(topic, "s", admin.getRule(topic, "s", "r").setFilter(new CorrelationRuleFilter().setLabel("blue")));
        sender.sendMessages(colours);
        assertEquals(List.of("red", "blue"), peek(receiver));
    }

    @Test
    void missingConflictingAndInvalid() {
        String topic = freshTopic("s");
        var rule = admin.createRule(topic, "s", "r");
        assertThrows(ResourceExistsException.class, () -> admin.createRule(topic, "s", "r"));
        assertInvalid("40000", () -> create(topic, "bad", new CreateRuleOptions(new SqlRuleFilter("n >"))));
        admin.deleteRule(topic, "s", "r");
        assertMissing(() -> admin.getRule(topic, "s", "r"), () -> admin.updateRule(topic, "s", rule),
            () -> admin.deleteRule(topic, "s", "r"));
        assertEquals(List.of("$Default"), admin.listRules(topic, "s").stream().map(RuleProperties::getName).toList());
    }

    /** This overload alone takes the rule's name before the subscription's. */
    private RuleProperties create(String topic, String name, CreateRuleOptions options) {
        return admin.createRule(topic, name, "s", options);
    }
}
