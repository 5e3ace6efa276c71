package peeklock;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assertions.fail;

import com.azure.core.amqp.AmqpRetryMode;
import com.azure.core.amqp.AmqpRetryOptions;
import com.azure.messaging.servicebus.ServiceBusClientBuilder;
import com.azure.messaging.servicebus.ServiceBusClientBuilder.ServiceBusReceiverClientBuilder;
import com.azure.messaging.servicebus.ServiceBusException;
import com.azure.messaging.servicebus.ServiceBusFailureReason;
import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.ServiceBusProcessorClient;
import com.azure.messaging.servicebus.ServiceBusReceivedMessage;
import com.azure.messaging.servicebus.ServiceBusReceiverClient;
import com.azure.messaging.servicebus.ServiceBusSenderClient;
import com.azure.messaging.servicebus.ServiceBusSessionReceiverClient;
import com.azure.messaging.servicebus.models.SubQueue;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import java.util.stream.StreamSupport;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.function.Executable;
import reactor.core.publisher.Mono;

/** Gives each test its own server, so that it may advance the clock or restart while others run. */
abstract class Fixture {
    /** Bounds a wait for what must happen. Only a failing test waits that long. */
    static final Duration PATIENCE = Duration.ofSeconds(45);
    static final Duration PAST_THE_LOCK = Duration.ofMinutes(6);
    static final String QUEUE = "orders";
    static final String SESSIONS = "carts";
    static final String TOPIC = "events";

    Host host;
    private final Deque<AutoCloseable> opened = new ArrayDeque<>();

    @BeforeEach
    void startHost() throws IOException {
        host = new Host();
        long lock = Duration.ofMinutes(5).toNanos();
        host.queue(QUEUE, Map.of("LockDuration", lock));
        host.queue(SESSIONS, Map.of("LockDuration", lock, "RequiresSession", true));
    }

    @AfterEach
    void stopHost() throws Exception {
        try {
            while (!opened.isEmpty()) {
                opened.pop().close();
            }
        } finally {
            if (host != Host.TRUSTED) {
                host.exit();
            }
        }
    }

    <T extends AutoCloseable> T closeLater(T client) {
        opened.push(client);
        return client;
    }

    /** The clients of one builder share a connection. They do not retry, which would hide a fault. */
    static ServiceBusClientBuilder connect(String connectionString) {
        return new ServiceBusClientBuilder().connectionString(connectionString)
            .retryOptions(new AmqpRetryOptions().setMaxRetries(0).setTryTimeout(PATIENCE));
    }

    ServiceBusClientBuilder connect() {
        return connect(host.connectionString());
    }

    ServiceBusClientBuilder connect(Cable cable) {
        return connect(host.connectionString().replace(":" + host.port(), ":" + cable.port()));
    }

    static AmqpRetryOptions retries() {
        return new AmqpRetryOptions().setMode(AmqpRetryMode.FIXED).setDelay(Duration.ofMillis(200))
            .setMaxRetries(100).setTryTimeout(PATIENCE);
    }

    ServiceBusSenderClient sender(ServiceBusClientBuilder connection, String entity) {
        return closeLater(connection.sender().queueName(entity).buildClient());
    }

    ServiceBusSenderClient sender(String entity) {
        return sender(connect(), entity);
    }

    ServiceBusReceiverClient receiver(ServiceBusReceiverClientBuilder builder) {
        return closeLater(builder.maxAutoLockRenewDuration(Duration.ZERO).buildClient());
    }

    ServiceBusReceiverClient receiver(String queue) {
        return receiver(connect().receiver().queueName(queue));
    }

    ServiceBusReceiverClient deadLetters(String queue) {
        return receiver(connect().receiver().queueName(queue).subQueue(SubQueue.DEAD_LETTER_QUEUE));
    }

    ServiceBusReceiverClient subscriber(ServiceBusClientBuilder connection, String subscription) {
        return receiver(connection.receiver().topicName(TOPIC).subscriptionName(subscription));
    }

    ServiceBusSessionReceiverClient sessions(ServiceBusClientBuilder connection) {
        return closeLater(connection.sessionReceiver().queueName(SESSIONS).maxAutoLockRenewDuration(Duration.ZERO).buildClient());
    }

    ServiceBusReceiverClient accept(String session) {
        return closeLater(sessions(connect()).acceptSession(session));
    }

    void start(ServiceBusProcessorClient processor) {
        closeLater(processor).start();
    }

    void send(String entity, String... bodies) {
        sender(entity).sendMessages(messages(bodies));
    }

    void sendToSession(String session, String... bodies) {
        sender(SESSIONS).sendMessages(messages(bodies).stream().map(m -> m.setSessionId(session)).toList());
    }

    /** Returns the bodies of all that a queue holds, whatever their state. */
    List<String> held(String queue) {
        return peek(receiver(queue));
    }

    static List<String> peek(ServiceBusReceiverClient receiver) {
        return bodies(receiver.peekMessages(250, 1));
    }

    static List<ServiceBusMessage> messages(String... bodies) {
        return Stream.of(bodies).map(ServiceBusMessage::new).toList();
    }

    static OffsetDateTime inAnHour() {
        return OffsetDateTime.now().plusHours(1);
    }

    static ServiceBusReceivedMessage receiveOne(ServiceBusReceiverClient receiver) {
        return receive(receiver, 1).get(0);
    }

    /** Asks again as needed, since the SDK ends a batch at the first pause. */
    static List<ServiceBusReceivedMessage> receive(ServiceBusReceiverClient receiver, int count) {
        List<ServiceBusReceivedMessage> all = new ArrayList<>();
        while (all.size() < count) {
            boolean some = all.addAll(receiver.receiveMessages(count - all.size(), PATIENCE).stream().toList());
            assertTrue(some, () -> "wanted " + count + " messages, and got " + bodies(all));
        }
        return all;
    }

    static String body(ServiceBusReceivedMessage message) {
        return message.getBody().toString();
    }

    static List<String> bodies(Iterable<ServiceBusReceivedMessage> messages) {
        return StreamSupport.stream(messages.spliterator(), false).map(Fixture::body).toList();
    }

    static <T> T next(BlockingQueue<T> events) {
        T event = assertDoesNotThrow(() -> events.poll(PATIENCE.toSeconds(), TimeUnit.SECONDS));
        assertNotNull(event, "nothing happened");
        return event;
    }

    /** Waits for a count that the SDK changes in the background, with no signal. */
    void awaitCount(int want, String queue, String field) {
        Instant deadline = Instant.now().plus(PATIENCE);
        while (host.count(queue, field) != want) {
            assertTrue(Instant.now().isBefore(deadline), () -> field + " of " + queue + " is " + host.count(queue, field));
            pause(Duration.ofMillis(50));
        }
    }

    static void pause(Duration time) {
        Mono.delay(time).block();
    }

    /** Expects a failure for that reason, under whatever the SDK has wrapped it in. */
    static void assertFails(ServiceBusFailureReason reason, Executable call) {
        var failure = cause(ServiceBusException.class, assertThrows(RuntimeException.class, call));
        assertEquals(reason, failure.getReason(), failure::toString);
    }

    /** Expects a failure that the SDK has no reason for, by the server's words. */
    static void assertRefused(String words, Executable call) {
        Throwable thrown = assertThrows(RuntimeException.class, call);
        if (causes(thrown).noneMatch(t -> t.toString().contains(words))) {
            fail("the failure does not say: " + words, thrown);
        }
    }

    static <T extends Throwable> T cause(Class<T> type, Throwable thrown) {
        return causes(thrown).filter(type::isInstance).map(type::cast).findFirst()
            .orElseGet(() -> fail("no " + type.getSimpleName() + " in " + thrown, thrown));
    }

    private static Stream<Throwable> causes(Throwable thrown) {
        return Stream.iterate(thrown, Objects::nonNull, Throwable::getCause);
    }
}
