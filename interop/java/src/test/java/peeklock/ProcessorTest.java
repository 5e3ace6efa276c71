package peeklock;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Phaser;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class ProcessorTest extends Fixture {
    private final BlockingQueue<String> seen = new LinkedBlockingQueue<>();
    private final BlockingQueue<Throwable> errors = new LinkedBlockingQueue<>();

    @Test
    void handlersRunTogetherAndTheirMessagesAreCompleted() {
        send(QUEUE, "a", "b", "c");
        var together = new Phaser(3);
        start(connect().processor().queueName(QUEUE).maxConcurrentCalls(3).processError(e -> errors.add(e.getException()))
            .processMessage(context -> {
                together.arriveAndAwaitAdvance();
                seen.add(body(context.getMessage()));
            }).buildProcessorClient());
        assertEquals(Set.of("a", "b", "c"), Set.of(next(seen), next(seen), next(seen)));
        awaitCount(0, QUEUE, "SizeInBytes");
        assertEquals(List.of(), List.copyOf(errors));
    }

    @Test
    void aHandlerThatThrowsEndsInADeadLetter() {
        host.queue(QUEUE, Map.of("MaxDeliveryCount", 2));
        send(QUEUE, "poison");
        start(connect().processor().queueName(QUEUE).processError(e -> errors.add(e.getException()))
            .processMessage(context -> {
                throw new IllegalStateException("delivery " + context.getMessage().getDeliveryCount());
            }).buildProcessorClient());
        assertEquals("MaxDeliveryCountExceeded", receiveOne(deadLetters(QUEUE)).getDeadLetterReason());
        assertEquals(List.of("delivery 0", "delivery 1"), errors.stream().map(e -> e.getCause().getMessage()).toList());
    }

    @Test
    void eachSessionIsHandledInOrder() {
        sendToSession("ann", "1", "2", "3");
        sendToSession("bob", "4", "5", "6");
        Map<String, String> handled = new ConcurrentHashMap<>();
        start(connect().sessionProcessor().queueName(SESSIONS).maxConcurrentSessions(2)
            .processError(e -> errors.add(e.getException()))
            .processMessage(c -> handled.merge(c.getMessage().getSessionId(), body(c.getMessage()), String::concat))
            .buildProcessorClient());
        awaitCount(0, SESSIONS, "SizeInBytes");
        assertEquals(Map.of("ann", "123", "bob", "456"), handled);
        assertEquals(List.of(), List.copyOf(errors));
    }

    @Test
    void anIdleSessionMakesWayForTheNext() {
        sendToSession("ann", "a");
        sendToSession("bob", "b");
        start(connect().sessionProcessor().queueName(SESSIONS).maxConcurrentSessions(1).sessionIdleTimeout(Duration.ofSeconds(1))
            .processError(e -> errors.add(e.getException()))
            .processMessage(context -> seen.add(body(context.getMessage()))).buildProcessorClient());
        // A session can go idle before its settlement, and so come round again.
        assertEquals(Set.of("a", "b"), Stream.generate(() -> next(seen)).distinct().limit(2).collect(Collectors.toSet()));
    }
}
