package peeklock;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.models.ServiceBusReceiveMode;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import reactor.core.publisher.Flux;

/** The blocking clients wrap these, except for receiving, so this is mostly about the stream of messages. */
class AsyncTest extends Fixture {
    @Test
    void concurrentSendsAllArrive() {
        var sender = closeLater(connect().sender().queueName(QUEUE).buildAsyncClient());
        var sent = IntStream.range(0, 300).mapToObj(Integer::toString).collect(Collectors.toSet());
        Flux.fromIterable(sent).flatMap(body -> sender.sendMessage(new ServiceBusMessage(body))).blockLast(PATIENCE);

        var receiver = closeLater(connect().receiver().queueName(QUEUE).prefetchCount(50).disableAutoComplete()
            .buildAsyncClient());
        BlockingQueue<String> completed = new LinkedBlockingQueue<>();
        receiver.receiveMessages().flatMap(m -> receiver.complete(m).thenReturn(body(m))).subscribe(completed::add);
        assertEquals(sent, Stream.generate(() -> next(completed)).limit(sent.size()).collect(Collectors.toSet()));
        assertEquals(List.of(), held(QUEUE));
    }

    @Test
    void theStreamCompletesMessagesByDefault() {
        send(QUEUE, "a", "b");
        BlockingQueue<String> seen = new LinkedBlockingQueue<>();
        closeLater(connect().receiver().queueName(QUEUE).buildAsyncClient()).receiveMessages().subscribe(m -> seen.add(body(m)));
        assertEquals(List.of("a", "b"), List.of(next(seen), next(seen)));
        awaitCount(0, QUEUE, "SizeInBytes");
    }

    @Test
    void theStreamReceivesAndDeletes() {
        send(QUEUE, "a", "b");
        var receiver = closeLater(connect().receiver().queueName(QUEUE).receiveMode(ServiceBusReceiveMode.RECEIVE_AND_DELETE)
            .buildAsyncClient());
        assertEquals(List.of("a", "b"), receiver.receiveMessages().take(2).map(Fixture::body).collectList().block(PATIENCE));
        assertEquals(List.of(), held(QUEUE));
    }

    @Test
    void aMessageCanBeSettledAfterItsStreamHasEnded() {
        send(QUEUE, "a");
        var receiver = closeLater(connect().receiver().queueName(QUEUE).disableAutoComplete().buildAsyncClient());
        var message = receiver.receiveMessages().blockFirst(PATIENCE);
        receiver.complete(message).block(PATIENCE);
        assertEquals(List.of(), held(QUEUE));
    }

    @Test
    void aSessionStreamsInOrderAndKeepsState() {
        sendToSession("ann", "a", "b");
        var sessions = closeLater(connect().sessionReceiver().queueName(SESSIONS).disableAutoComplete().buildAsyncClient());
        var receiver = closeLater(sessions.acceptNextSession().block(PATIENCE));
        BlockingQueue<String> seen = new LinkedBlockingQueue<>();
        receiver.receiveMessages()
            .concatMap(m -> receiver.setSessionState(m.getBody().toBytes()).then(receiver.complete(m)).thenReturn(body(m)))
            .subscribe(seen::add);
        assertEquals(List.of("a", "b"), List.of(next(seen), next(seen)));
        assertArrayEquals(new byte[] {'b'}, receiver.getSessionState().block(PATIENCE));
    }
}
