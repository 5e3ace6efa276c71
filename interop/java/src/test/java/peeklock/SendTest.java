package peeklock;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.ServiceBusReceivedMessage;
import com.azure.messaging.servicebus.models.ServiceBusMessageState;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class SendTest extends Fixture {
    @Test
    void theBrokerStampsAMessage() {
        var message = new ServiceBusMessage("a").setMessageId("id").setTimeToLive(Duration.ofHours(1));
        sender(QUEUE).sendMessage(message);

        var got = receiveOne(receiver(QUEUE));
        assertEquals("a", body(got));
        assertEquals("id", got.getMessageId());
        assertEquals(1, got.getSequenceNumber());
        assertEquals(0, got.getDeliveryCount());
        assertEquals(ServiceBusMessageState.ACTIVE, got.getState());
        assertEquals(got.getEnqueuedTime().plusHours(1), got.getExpiresAt());
        assertTrue(got.getLockedUntil().isAfter(got.getEnqueuedTime()));
    }

    @Test
    void everyCaseOfTheMatrixComesBack() {
        var cases = Matrix.cases();
        sender(QUEUE).sendMessages(cases.values());
        var got = receive(receiver(QUEUE), cases.size());
        got.forEach(Matrix::check);
        assertEquals(List.copyOf(cases.keySet()), got.stream().map(ServiceBusReceivedMessage::getMessageId).toList());
    }

    @Test
    void aBatchThatTheSdkFilledIsAccepted() {
        var sender = sender(QUEUE);
        var batch = sender.createMessageBatch();
        List<String> sent = Stream.iterate(0, i -> i + 1).map(i -> i + "x".repeat(10_000))
            .takeWhile(body -> batch.tryAddMessage(new ServiceBusMessage(body))).toList();
        assertEquals(256 * 1024, batch.getMaxSizeInBytes());
        sender.sendMessages(batch);
        assertEquals(sent, bodies(receive(receiver(QUEUE), sent.size())));
    }

    @Test
    void aLargeMessagePassesWhereTheQueueAllowsIt() {
        host.queue("large", Map.of("MaxMessageSizeInKilobytes", 4096));
        byte[] body = new byte[3 << 20];
        new Random(1).nextBytes(body);
        sender("large").sendMessage(new ServiceBusMessage(body));
        assertArrayEquals(body, receiveOne(receiver("large")).getBody().toBytes());
    }

    @Test
    void scheduledMessagesWaitAndCanBeCancelled() {
        var sender = sender(QUEUE);
        long kept = sender.scheduleMessage(new ServiceBusMessage("kept"), inAnHour());
        sender.cancelScheduledMessage(sender.scheduleMessage(new ServiceBusMessage("one"), inAnHour()));
        sender.cancelScheduledMessages(sender.scheduleMessages(messages("two", "three"), inAnHour()));
        sender.sendMessage(new ServiceBusMessage("by field").setScheduledEnqueueTime(inAnHour().plusMinutes(1)));

        var receiver = receiver(QUEUE);
        assertEquals(2, host.count(QUEUE, "Scheduled"));
        assertEquals(ServiceBusMessageState.SCHEDULED, receiver.peekMessage(kept).getState());
        host.advance(Duration.ofHours(2));
        assertEquals(List.of("kept", "by field"), bodies(receive(receiver, 2)));
    }

    @Test
    void aDuplicateIsDropped() {
        host.queue("once", Map.of("RequiresDuplicateDetection", true));
        var sender = sender("once");
        sender.sendMessage(new ServiceBusMessage("first").setMessageId("id"));
        sender.sendMessage(new ServiceBusMessage("second").setMessageId("id"));
        assertEquals(List.of("first"), held("once"));
    }

    @Test
    void aQueueForwards() {
        host.queue("front", Map.of("ForwardTo", QUEUE));
        send("front", "a", "b");
        assertEquals(List.of("a", "b"), bodies(receive(receiver(QUEUE), 2)));
    }
}
