package peeklock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.ServiceBusReceivedMessage;
import com.azure.messaging.servicebus.models.AbandonOptions;
import com.azure.messaging.servicebus.models.DeadLetterOptions;
import com.azure.messaging.servicebus.models.DeferOptions;
import com.azure.messaging.servicebus.models.ServiceBusMessageState;
import com.azure.messaging.servicebus.models.ServiceBusReceiveMode;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class ReceiveTest extends Fixture {
    @Test
    void completeRemovesAMessage() {
        send(QUEUE, "a", "b");
        var receiver = receiver(QUEUE);
        receiver.complete(receiveOne(receiver));
        assertEquals(List.of("b"), peek(receiver));
    }

    @Test
    void receiveAndDeleteNeedsNoSettlement() {
        send(QUEUE, "a", "b");
        var receiver = receiver(connect().receiver().queueName(QUEUE).receiveMode(ServiceBusReceiveMode.RECEIVE_AND_DELETE));
        assertEquals(List.of("a", "b"), bodies(receive(receiver, 2)));
        assertEquals(List.of(), peek(receiver));
    }

    @Test
    void aWaitEndsEmptyAndTheReceiverGoesOn() {
        var receiver = receiver(QUEUE);
        assertEquals(List.of(), bodies(receiver.receiveMessages(1, Duration.ofMillis(500))));
        send(QUEUE, "a");
        assertEquals("a", body(receiveOne(receiver)));
    }

    @Test
    void prefetchLocksAhead() {
        send(QUEUE, "a", "b", "c");
        var receiver = receiver(connect().receiver().queueName(QUEUE).prefetchCount(5));
        assertEquals("a", body(receiveOne(receiver)));
        awaitCount(3, QUEUE, "Locked");
        assertEquals(List.of("b", "c"), bodies(receive(receiver, 2)));
    }

    @Test
    void peekPagesAndLocksNothing() {
        send(QUEUE, "a", "b", "c");
        var receiver = receiver(QUEUE);
        assertEquals("a", body(receiver.peekMessage()));
        assertEquals(List.of("b", "c"), bodies(receiver.peekMessages(5)));
        assertNull(receiver.peekMessage());
        assertEquals("b", body(receiver.peekMessage(2)));
        assertEquals(3, host.count(QUEUE, "Active"));
    }

    @Test
    void abandonCountsAndChangesProperties() {
        send(QUEUE, "a");
        var receiver = receiver(QUEUE);
        receiver.abandon(receiveOne(receiver), new AbandonOptions().setPropertiesToModify(Map.of("tries", 1)));
        var again = receiveOne(receiver);
        assertEquals(1, again.getDeliveryCount());
        assertEquals(Map.of("tries", 1), again.getApplicationProperties());
    }

    @Test
    void deadLetterKeepsTheReasonAndChangesProperties() {
        send(QUEUE, "a");
        var receiver = receiver(QUEUE);
        receiver.deadLetter(receiveOne(receiver), new DeadLetterOptions().setDeadLetterReason("why")
            .setDeadLetterErrorDescription("how").setPropertiesToModify(Map.of("by", "ann")));

        var deadLetters = deadLetters(QUEUE);
        var dead = receiveOne(deadLetters);
        assertEquals("why", dead.getDeadLetterReason());
        assertEquals("how", dead.getDeadLetterErrorDescription());
        assertEquals("ann", dead.getApplicationProperties().get("by"));
        deadLetters.complete(dead);
        assertEquals(0, host.count(QUEUE, "SizeInBytes"));
    }

    @Test
    void theBrokerDeadLettersWhatFailsOrExpires() {
        host.queue(QUEUE, Map.of("MaxDeliveryCount", 1, "DeadLetterOnExpiration", true));
        var sender = sender(QUEUE);
        sender.sendMessage(new ServiceBusMessage("fails"));
        var receiver = receiver(QUEUE);
        receiver.abandon(receiveOne(receiver));
        sender.sendMessage(new ServiceBusMessage("expires").setTimeToLive(Duration.ofHours(1)));
        host.advance(Duration.ofHours(2));
        assertEquals(List.of("MaxDeliveryCountExceeded", "TTLExpiredException"),
            receive(deadLetters(QUEUE), 2).stream().map(ServiceBusReceivedMessage::getDeadLetterReason).toList());
    }

    @Test
    void deferredMessagesAreFetchedByNumberAndSettled() {
        send(QUEUE, "a", "b", "c");
        var receiver = receiver(QUEUE);
        receive(receiver, 3).forEach(m -> receiver.defer(m, new DeferOptions().setPropertiesToModify(Map.of("step", 1L))));
        assertEquals(ServiceBusMessageState.DEFERRED, receiver.peekMessage().getState());

        var got = receiver.receiveDeferredMessageBatch(List.of(1L, 2L, 3L)).stream().toList();
        assertEquals(List.of("a", "b", "c"), bodies(got));
        assertEquals(Map.of("step", 1L), got.get(0).getApplicationProperties());
        receiver.complete(got.get(0));
        receiver.deadLetter(got.get(1), new DeadLetterOptions().setDeadLetterReason("why"));
        receiver.abandon(got.get(2), new AbandonOptions().setPropertiesToModify(Map.of("step", 2L)));

        assertEquals(List.of("c"), peek(receiver));
        assertEquals(Map.of("step", 2L), receiver.receiveDeferredMessage(3).getApplicationProperties());
        assertEquals("why", deadLetters(QUEUE).peekMessage().getDeadLetterReason());
    }

    @Test
    void aDeferredMessageCanBeReceivedAndDeleted() {
        send(QUEUE, "a");
        var receiver = receiver(QUEUE);
        receiver.defer(receiveOne(receiver));
        var deleter = receiver(connect().receiver().queueName(QUEUE).receiveMode(ServiceBusReceiveMode.RECEIVE_AND_DELETE));
        assertEquals("a", body(deleter.receiveDeferredMessage(1)));
        assertEquals(List.of(), peek(receiver));
    }

    @Test
    void aRenewedLockOutlastsItsFirstTerm() {
        send(QUEUE, "a");
        var receiver = receiver(QUEUE);
        var message = receiveOne(receiver);
        host.advance(Duration.ofMinutes(3));
        assertTrue(receiver.renewMessageLock(message).isAfter(OffsetDateTime.now().plusMinutes(3)));
        host.advance(Duration.ofMinutes(3));
        receiver.complete(message);
        assertEquals(List.of(), peek(receiver));
    }
}
