package peeklock;

import static org.junit.jupiter.api.Assertions.assertEquals;

import com.azure.messaging.servicebus.ServiceBusReceivedMessageContext;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** The SDK renews by the system's clock, so these tests wait in earnest. */
class RenewalTest extends Fixture {
    /** The shortest lock that the SDK renews with its full margin, which is 10 s. */
    private static final Duration LOCK = Duration.ofSeconds(20);

    private final BlockingQueue<Object> outcomes = new LinkedBlockingQueue<>();

    @BeforeEach
    void shortenLocks() {
        host.queue(QUEUE, Map.of("LockDuration", LOCK.toNanos()));
        host.queue(SESSIONS, Map.of("LockDuration", LOCK.toNanos(), "RequiresSession", true));
    }

    @Test
    void aReceiverRenewsItsMessage() {
        send(QUEUE, "a");
        var receiver = closeLater(connect().receiver().queueName(QUEUE).buildClient());
        var message = receiveOne(receiver);
        outlastTheLock();
        receiver.complete(message);
        assertEquals(0, host.count(QUEUE, "SizeInBytes"));
    }

    @Test
    void aReceiverRenewsItsSession() {
        sendToSession("ann", "a");
        var sessions = closeLater(connect().sessionReceiver().queueName(SESSIONS).buildClient());
        var receiver = closeLater(sessions.acceptSession("ann"));
        var message = receiveOne(receiver);
        outlastTheLock();
        receiver.complete(message);
        assertEquals(0, host.count(SESSIONS, "SizeInBytes"));
    }

    @Test
    void aProcessorRenewsItsMessage() {
        send(QUEUE, "a");
        start(connect().processor().queueName(QUEUE).disableAutoComplete().processMessage(this::handleSlowly)
            .processError(e -> outcomes.add(e.getException())).buildProcessorClient());
        assertEquals("a", next(outcomes));
        assertEquals(0, host.count(QUEUE, "SizeInBytes"));
    }

    @Test
    void aProcessorRenewsItsSession() {
        sendToSession("ann", "a");
        start(connect().sessionProcessor().queueName(SESSIONS).disableAutoComplete().processMessage(this::handleSlowly)
            .processError(e -> outcomes.add(e.getException())).buildProcessorClient());
        assertEquals("a", next(outcomes));
        assertEquals(0, host.count(SESSIONS, "SizeInBytes"));
    }

    private void handleSlowly(ServiceBusReceivedMessageContext context) {
        outlastTheLock();
        context.complete();
        outcomes.add(body(context.getMessage()));
    }

    private static void outlastTheLock() {
        pause(LOCK.plusSeconds(1));
    }
}
