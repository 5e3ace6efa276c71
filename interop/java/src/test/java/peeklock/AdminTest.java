package peeklock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.azure.core.exception.ClientAuthenticationException;
import com.azure.core.exception.HttpResponseException;
import com.azure.core.exception.ResourceExistsException;
import com.azure.core.exception.ResourceNotFoundException;
import com.azure.core.http.rest.PagedIterable;
import com.azure.messaging.servicebus.ServiceBusFailureReason;
import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.administration.models.AccessRights;
import com.azure.messaging.servicebus.administration.models.CreateQueueOptions;
import com.azure.messaging.servicebus.administration.models.CreateSubscriptionOptions;
import com.azure.messaging.servicebus.administration.models.CreateTopicOptions;
import com.azure.messaging.servicebus.administration.models.EntityStatus;
import com.azure.messaging.servicebus.administration.models.NamespaceType;
import com.azure.messaging.servicebus.administration.models.QueueProperties;
import com.azure.messaging.servicebus.administration.models.RuleProperties;
import com.azure.messaging.servicebus.administration.models.SharedAccessAuthorizationRule;
import com.azure.messaging.servicebus.administration.models.SubscriptionProperties;
import com.azure.messaging.servicebus.administration.models.TopicProperties;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

/** Queues, topics and subscriptions through the admin client. AdminRuleTest has the rules. */
class AdminTest extends TrustedFixture {
    private static final Duration LOCK = Duration.ofSeconds(45);
    private static final Duration WINDOW = Duration.ofMinutes(3);
    private static final Duration LIFE = Duration.ofDays(2).plusSeconds(1);
    private static final Duration IDLE = Duration.ofDays(400);
    private static final long SIZE = 16 * 2048; // as in Azure, each of 16 partitions has the given size
    private static final String NOTE = "<é & \"✓\">";

    @Test
    void theLifeOfAQueue() {
        String name = fresh();
        var options = new CreateQueueOptions().setLockDuration(LOCK).setMaxDeliveryCount(3).setDefaultMessageTimeToLive(LIFE)
            .setAutoDeleteOnIdle(IDLE).setDuplicateDetectionHistoryTimeWindow(WINDOW).setMaxSizeInMegabytes(2048)
            .setMaxMessageSizeInKilobytes(1024).setUserMetadata(NOTE).setStatus(EntityStatus.SEND_DISABLED)
            .setDeadLetteringOnMessageExpiration(true).setDuplicateDetectionRequired(true).setSessionRequired(true)
            .setPartitioningEnabled(true).setBatchedOperationsEnabled(false);
        for (var q : List.of(admin.createQueue(name, options), admin.getQueue(name), admin.updateQueue(admin.getQueue(name)))) {
            assertEquals(List.of(name, LOCK, 3, LIFE, IDLE, WINDOW, SIZE, 1024L, NOTE, EntityStatus.SEND_DISABLED),
                List.of(q.getName(), q.getLockDuration(), q.getMaxDeliveryCount(), q.getDefaultMessageTimeToLive(),
                    q.getAutoDeleteOnIdle(), q.getDuplicateDetectionHistoryTimeWindow(), q.getMaxSizeInMegabytes(),
                    q.getMaxMessageSizeInKilobytes(), q.getUserMetadata(), q.getStatus()));
            assertEquals(List.of(true, true, true, true, false), List.of(q.isDeadLetteringOnMessageExpiration(),
                q.isDuplicateDetectionRequired(), q.isSessionRequired(), q.isPartitioningEnabled(),
                q.isBatchedOperationsEnabled()));
        }
        var queue = admin.updateQueue(admin.getQueue(name).setMaxDeliveryCount(4));
        assertThrows(ResourceExistsException.class, () -> admin.createQueue(name));
        assertInvalid("LockDuration", () -> admin.updateQueue(admin.getQueue(name).setLockDuration(Duration.ofHours(1))));
        assertEquals(4, admin.getQueue(name).getMaxDeliveryCount());

        assertTrue(admin.getQueueExists(name));
        admin.deleteQueue(name);
        assertFalse(admin.getQueueExists(name));
        assertMissing(() -> admin.getQueue(name), () -> admin.updateQueue(queue), () -> admin.deleteQueue(name));
    }

    @Test
    void theLifeOfATopic() {
        String name = fresh();
        var options = new CreateTopicOptions().setDefaultMessageTimeToLive(LIFE).setAutoDeleteOnIdle(IDLE)
            .setDuplicateDetectionHistoryTimeWindow(WINDOW).setMaxSizeInMegabytes(2048).setMaxMessageSizeInKilobytes(1024)
            .setUserMetadata(NOTE).setStatus(EntityStatus.DISABLED).setDuplicateDetectionRequired(true)
            .setPartitioningEnabled(true).setBatchedOperationsEnabled(false).setOrderingSupported(false);
        for (var t : List.of(admin.createTopic(name, options), admin.getTopic(name), admin.updateTopic(admin.getTopic(name)))) {
            assertEquals(List.of(name, LIFE, IDLE, WINDOW, SIZE, 1024L, NOTE, EntityStatus.DISABLED),
                List.of(t.getName(), t.getDefaultMessageTimeToLive(), t.getAutoDeleteOnIdle(),
                    t.getDuplicateDetectionHistoryTimeWindow(), t.getMaxSizeInMegabytes(), t.getMaxMessageSizeInKilobytes(),
                    t.getUserMetadata(), t.getStatus()));
            assertEquals(List.of(true, true, false, false), List.of(t.isDuplicateDetectionRequired(),
                t.isPartitioningEnabled(), t.isBatchedOperationsEnabled(), t.isOrderingSupported()));
        }
        var topic = admin.updateTopic(admin.getTopic(name).setOrderingSupported(true));
        assertThrows(ResourceExistsException.class, () -> admin.createTopic(name));
        assertInvalid("cannot be changed", () -> admin.updateTopic(admin.getTopic(name).setDuplicateDetectionRequired(false)));
        assertTrue(admin.getTopic(name).isOrderingSupported());

        assertTrue(admin.getTopicExists(name));
        admin.deleteTopic(name);
        assertFalse(admin.getTopicExists(name));
        assertMissing(() -> admin.getTopic(name), () -> admin.updateTopic(topic), () -> admin.deleteTopic(name));
    }

    @Test
    void theLifeOfASubscription() {
        String topic = freshTopic();
        var options = new CreateSubscriptionOptions().setLockDuration(LOCK).setMaxDeliveryCount(3).setAutoDeleteOnIdle(IDLE)
            .setDefaultMessageTimeToLive(LIFE).setUserMetadata(NOTE).setStatus(EntityStatus.RECEIVE_DISABLED)
            .setDeadLetteringOnMessageExpiration(true).setSessionRequired(true).setBatchedOperationsEnabled(false)
            .setEnableDeadLetteringOnFilterEvaluationExceptions(false);
        for (var s : List.of(admin.createSubscription(topic, "s", options), admin.getSubscription(topic, "s"))) {
            assertEquals(List.of(topic, "s", LOCK, 3, IDLE, LIFE, NOTE, EntityStatus.RECEIVE_DISABLED),
                List.of(s.getTopicName(), s.getSubscriptionName(), s.getLockDuration(), s.getMaxDeliveryCount(),
                    s.getAutoDeleteOnIdle(), s.getDefaultMessageTimeToLive(), s.getUserMetadata(), s.getStatus()));
            assertEquals(List.of(true, true, false, false), List.of(s.isDeadLetteringOnMessageExpiration(),
                s.isSessionRequired(), s.isBatchedOperationsEnabled(), s.isDeadLetteringOnFilterEvaluationExceptions()));
        }
        var subscription = admin.updateSubscription(admin.getSubscription(topic, "s").setMaxDeliveryCount(4));
        assertThrows(ResourceExistsException.class, () -> admin.createSubscription(topic, "s"));
        assertInvalid("MaxDeliveryCount",
            () -> admin.updateSubscription(admin.getSubscription(topic, "s").setMaxDeliveryCount(-1)));
        var updated = admin.getSubscription(topic, "s");
        assertEquals(List.of(4, LOCK, IDLE, NOTE),
            List.of(updated.getMaxDeliveryCount(), updated.getLockDuration(), updated.getAutoDeleteOnIdle(),
                updated.getUserMetadata()));
        // This version of the SDK leaves the time to live out of an update, which resets it, as it does in Azure.
        assertEquals(10675199, updated.getDefaultMessageTimeToLive().toDays());

        assertTrue(admin.getSubscriptionExists(topic, "s"));
        admin.deleteSubscription(topic, "s");
        assertFalse(admin.getSubscriptionExists(topic, "s"));
        assertMissing(() -> admin.getSubscription(topic, "s"), () -> admin.updateSubscription(subscription),
            () -> admin.deleteSubscription(topic, "s"), () -> admin.createSubscription("missing", "s"));
    }

    /** The SDK's own "unlimited" is a little short of Azure's, and must mean the same. */
    @Test
    void defaults() {
        var queue = admin.updateQueue(admin.createQueue(fresh()));
        assertEquals(10675199, queue.getDefaultMessageTimeToLive().toDays());
        assertEquals(10675199, queue.getAutoDeleteOnIdle().toDays());
        assertEquals(256, queue.getMaxMessageSizeInKilobytes());
        assertEquals(256, admin.updateTopic(admin.createTopic(fresh())).getMaxMessageSizeInKilobytes());
    }

    /** The SDK asks for 100 at a time. These names sort before those that other tests add and delete meanwhile. */
    @Test
    void pages() {
        String topic = freshTopic();
        numbered("q").parallelStream().forEach(name -> host.queue(name, Map.of()));
        numbered("t").parallelStream().forEach(host::topic);
        numbered("s").parallelStream().forEach(name -> host.subscription(topic, name, Map.of()));
        host.subscription(topic, "z", numbered("r").stream()
            .map(name -> Map.of("Name", name, "Filter", Map.of("Expression", "1=1"))).toList());
        assertPages("q", admin.listQueues(), QueueProperties::getName);
        assertPages("t", admin.listTopics(), TopicProperties::getName);
        assertPages("s", admin.listSubscriptions(topic), SubscriptionProperties::getSubscriptionName);
        assertPages("r", admin.listRules(topic, "z"), RuleProperties::getName);
    }

    /** An update detaches an idle receiver, which the SDK attaches again. A sender needs no retry. */
    @Test
    void clientsOutliveAnUpdate() {
        String queue = freshQueue();
        var sender = sender(queue);
        var receiver = receiver(connect().retryOptions(retries()).receiver().queueName(queue));
        for (String body : List.of("before", "after")) {
            sender.sendMessage(new ServiceBusMessage(body));
            var message = receiveOne(receiver);
            assertEquals(List.of(body, 0L), List.of(body(message), message.getDeliveryCount()));
            receiver.complete(message);
            admin.updateQueue(admin.getQueue(queue).setUserMetadata(body));
        }
    }

    @Test
    void aProcessorOutlivesAnUpdate() {
        String queue = freshQueue();
        var seen = new LinkedBlockingQueue<String>();
        start(connect().retryOptions(retries()).processor().queueName(queue)
            .processError(e -> seen.add(e.getException().toString()))
            .processMessage(context -> seen.add(body(context.getMessage()))).buildProcessorClient());
        for (String body : List.of("before", "after")) {
            send(queue, body);
            assertEquals(body, next(seen));
            awaitCount(0, queue, "SizeInBytes");
            admin.updateQueue(admin.getQueue(queue).setUserMetadata(body));
        }
    }

    @Test
    void forwarding() {
        String source = fresh();
        String topic = freshTopic();
        String target = freshQueue();
        String graveyard = freshQueue();
        admin.createSubscription(topic, "s", new CreateSubscriptionOptions().setForwardTo(target));
        admin.updateQueue(admin.getQueue(target).setForwardDeadLetteredMessagesTo(graveyard));
        admin.updateQueue(admin.createQueue(source, new CreateQueueOptions().setForwardTo(topic)));
        assertTrue(admin.getQueue(source).getForwardTo().endsWith("/" + topic));
        assertTrue(admin.getSubscription(topic, "s").getForwardTo().endsWith("/" + target));
        assertTrue(admin.getQueue(target).getForwardDeadLetteredMessagesTo().endsWith("/" + graveyard));

        send(source, "a");
        var receiver = receiver(target);
        receiver.deadLetter(receiveOne(receiver));
        assertEquals("a", body(receiveOne(receiver(graveyard))));
    }

    @Test
    void countsOfAQueue() {
        String queue = freshQueue();
        send(queue, "a", "b", "c", "d", "e");
        sender(queue).scheduleMessage(new ServiceBusMessage("later"), inAnHour());
        var receiver = receiver(queue);
        receive(receiver, 2).forEach(receiver::deadLetter);
        var q = admin.getQueueRuntimeProperties(queue);
        assertEquals(List.of(3, 2, 1, 0, 0, 6L), List.of(q.getActiveMessageCount(), q.getDeadLetterMessageCount(),
            q.getScheduledMessageCount(), q.getTransferMessageCount(), q.getTransferDeadLetterMessageCount(),
            q.getTotalMessageCount()));
        assertTrue(q.getSizeInBytes() > 0);
        assertTrue(q.getCreatedAt().getYear() > 2020 && !q.getAccessedAt().isBefore(q.getCreatedAt()));
    }

    @Test
    void countsOfATopic() {
        String topic = freshTopic("first", "second");
        var sender = closeLater(connect().sender().topicName(topic).buildClient());
        sender.sendMessages(messages("a", "b", "c"));
        sender.scheduleMessage(new ServiceBusMessage("later"), inAnHour());
        var t = admin.getTopicRuntimeProperties(topic);
        assertEquals(List.of(2, 1), List.of(t.getSubscriptionCount(), t.getScheduledMessageCount()));
        var s = admin.getSubscriptionRuntimeProperties(topic, "first");
        assertEquals(List.of(3, 3L), List.of(s.getActiveMessageCount(), s.getTotalMessageCount()));
    }

    @Test
    void theNamespace() {
        var namespace = admin.getNamespaceProperties();
        assertEquals(NamespaceType.MESSAGING, namespace.getNamespaceType());
        assertFalse(namespace.getName().isEmpty());
        assertFalse(namespace.getModifiedTime().isBefore(namespace.getCreatedTime()));
    }

    @Test
    void aKeyOfOneQueue() {
        String queue = fresh();
        var given = new SharedAccessAuthorizationRule("sender", List.of(AccessRights.SEND));
        var options = new CreateQueueOptions();
        options.getAuthorizationRules().add(given);
        admin.updateQueue(admin.createQueue(queue, options));
        var kept = admin.getQueue(queue).getAuthorizationRules().get(0);
        assertEquals(List.of("sender", given.getPrimaryKey(), given.getSecondaryKey(), List.of(AccessRights.SEND)),
            List.of(kept.getKeyName(), kept.getPrimaryKey(), kept.getSecondaryKey(), kept.getAccessRights()));

        String limited = "Endpoint=sb://localhost:%d;SharedAccessKeyName=sender;SharedAccessKey=%s"
            .formatted(host.port(), given.getPrimaryKey());
        var message = new ServiceBusMessage("a");
        sender(connect(limited), queue).sendMessage(message);
        assertFails(ServiceBusFailureReason.UNAUTHORIZED, () -> sender(connect(limited), freshQueue()).sendMessage(message));
        assertFails(ServiceBusFailureReason.UNAUTHORIZED, () -> peek(receiver(connect(limited).receiver().queueName(queue))));
        assertThrows(ClientAuthenticationException.class, () -> manage(limited).deleteQueue(queue));
        assertEquals(1, host.count(queue, "Active"));
    }

    @Test
    void aWrongKey() {
        var stranger = manage(host.connectionString().replace("SharedAccessKey=", "SharedAccessKey=x"));
        assertThrows(ClientAuthenticationException.class, () -> stranger.createQueue("intruder"));
        assertFalse(admin.getQueueExists("intruder"));
    }

    static void assertInvalid(String words, Executable call) {
        var refusal = assertThrows(HttpResponseException.class, call);
        assertEquals(400, refusal.getResponse().getStatusCode());
        assertTrue(refusal.getMessage().contains(words), refusal::getMessage);
    }

    static void assertMissing(Executable... calls) {
        for (Executable call : calls) {
            assertThrows(ResourceNotFoundException.class, call);
        }
    }

    private static List<String> numbered(String kind) {
        return IntStream.range(0, 101).mapToObj(i -> "0-%s%03d".formatted(kind, i)).toList();
    }

    private static <T> void assertPages(String kind, PagedIterable<T> listed, Function<T, String> name) {
        assertEquals(100, listed.iterableByPage().iterator().next().getValue().size());
        assertEquals(numbered(kind), listed.stream().map(name).filter(n -> n.startsWith("0-")).toList());
    }
}
