package peeklock;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.azure.core.amqp.AmqpRetryOptions;
import com.azure.core.amqp.exception.AmqpErrorCondition;
import com.azure.core.amqp.exception.AmqpException;
import com.azure.messaging.servicebus.ServiceBusFailureReason;
import com.azure.messaging.servicebus.ServiceBusMessage;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeoutException;
import org.junit.jupiter.api.Test;

class FailureTest extends Fixture {
    @Test
    void aMissingEntity() {
        assertFails(ServiceBusFailureReason.MESSAGING_ENTITY_NOT_FOUND, () -> send("nowhere", "a"));
        assertFails(ServiceBusFailureReason.MESSAGING_ENTITY_NOT_FOUND, () -> stream("nowhere"));
        assertFails(ServiceBusFailureReason.MESSAGING_ENTITY_NOT_FOUND, () -> held("nowhere"));
    }

    /** The SDK turns message-not-found, and no other refusal, into an empty answer. */
    @Test
    void aMissingMessage() {
        assertEquals(List.of(), bodies(receiver(QUEUE).receiveDeferredMessageBatch(List.of(7L))));
        assertDoesNotThrow(() -> sender(QUEUE).cancelScheduledMessage(7));
    }

    @Test
    void aBadKey() {
        var sender = sender(connect(host.connectionString().replace("SharedAccessKey=", "SharedAccessKey=x")), QUEUE);
        assertFails(ServiceBusFailureReason.UNAUTHORIZED, () -> sender.sendMessage(new ServiceBusMessage("a")));
    }

    @Test
    void anOversizedMessage() {
        var message = new ServiceBusMessage(new byte[300 * 1024]);
        assertFails(ServiceBusFailureReason.MESSAGE_SIZE_EXCEEDED, () -> sender(QUEUE).sendMessage(message));
    }

    @Test
    void aFullQueue() {
        host.queue("small", Map.of("MaxSizeInMegabytes", 1));
        var sender = sender("small");
        var message = new ServiceBusMessage(new byte[250 * 1024]);
        for (int i = 0; i < 4; i++) {
            sender.sendMessage(message);
        }
        assertFails(ServiceBusFailureReason.QUOTA_EXCEEDED, () -> sender.sendMessage(message));
    }

    @Test
    void aDisabledQueue() {
        host.queue(QUEUE, Map.of("SendDisabled", true, "ReceiveDisabled", true));
        assertFails(ServiceBusFailureReason.MESSAGING_ENTITY_DISABLED, () -> send(QUEUE, "a"));
        assertFails(ServiceBusFailureReason.MESSAGING_ENTITY_DISABLED, () -> stream(QUEUE));
    }

    @Test
    void aLostMessageLock() {
        send(QUEUE, "a", "b", "c");
        var receiver = receiver(QUEUE);
        var got = receive(receiver, 3);
        host.advance(PAST_THE_LOCK);
        assertFails(ServiceBusFailureReason.MESSAGE_LOCK_LOST, () -> receiver.renewMessageLock(got.get(0)));
        assertFails(ServiceBusFailureReason.MESSAGE_LOCK_LOST, () -> receiver.complete(got.get(0)));
        assertFails(ServiceBusFailureReason.MESSAGE_LOCK_LOST, () -> receiver.abandon(got.get(1)));
        assertFails(ServiceBusFailureReason.MESSAGE_LOCK_LOST, () -> receiver.defer(got.get(2)));
    }

    /** The refusal is "rejected", which the SDK takes for the echo of its own outcome without reading the error. */
    @Test
    void theSdkMissesALostLockWhenItDeadLetters() {
        send(QUEUE, "a");
        var receiver = receiver(QUEUE);
        var message = receiveOne(receiver);
        host.advance(PAST_THE_LOCK);
        receiver.deadLetter(message);
        assertEquals(1, host.count(QUEUE, "Active"));
    }

    @Test
    void aHeldSession() {
        accept("ann");
        var refusal = cause(AmqpException.class, assertThrows(RuntimeException.class, () -> accept("ann")));
        assertEquals(AmqpErrorCondition.SESSION_CANNOT_BE_LOCKED, refusal.getErrorCondition());
    }

    /** The SDK asks the server to give up a second before it would itself, and either is a time-out. */
    @Test
    void noSessionComesFree() {
        var brief = connect().retryOptions(new AmqpRetryOptions().setMaxRetries(0).setTryTimeout(Duration.ofSeconds(3)));
        Throwable thrown = assertThrows(RuntimeException.class, sessions(brief)::acceptNextSession);
        cause(TimeoutException.class, thrown);
    }

    @Test
    void aLostSessionLock() {
        var receiver = accept("ann");
        host.advance(PAST_THE_LOCK);
        assertFails(ServiceBusFailureReason.SESSION_LOCK_LOST, receiver::renewSessionLock);
    }

    @Test
    void theWrongKindOfClient() {
        cause(UnsupportedOperationException.class, assertThrows(RuntimeException.class, () -> send(SESSIONS, "a")));
        cause(UnsupportedOperationException.class, assertThrows(RuntimeException.class, () -> stream(SESSIONS)));
    }

    /** Receives through the async client, since the blocking one gives a refused link no reason. */
    private void stream(String queue) {
        closeLater(connect().receiver().queueName(queue).buildAsyncClient()).receiveMessages().blockFirst(PATIENCE);
    }
}
