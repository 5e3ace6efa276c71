package peeklock;

import static org.junit.jupiter.api.Assertions.assertEquals;

import com.azure.messaging.servicebus.ServiceBusMessage;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.Test;

class RecoveryTest extends Fixture {
    private final BlockingQueue<String> seen = new LinkedBlockingQueue<>();

    @Test
    void aSenderAndAReceiverGoOnAfterARestart() {
        var connection = connect().retryOptions(retries());
        var sender = sender(connection, QUEUE);
        var receiver = receiver(connection.receiver().queueName(QUEUE));
        sender.sendMessages(messages("settled", "kept"));
        receiver.complete(receiveOne(receiver));

        host.restart();
        sender.sendMessage(new ServiceBusMessage("new"));
        assertEquals(List.of("kept", "new"), peek(receiver));
        assertEquals(List.of("kept", "new"), bodies(receive(receiver, 2)));
    }

    @Test
    void aProcessorGoesOnAfterARestart() {
        start(connect().retryOptions(retries()).processor().queueName(QUEUE).processError(expected -> { })
            .processMessage(context -> seen.add(body(context.getMessage()))).buildProcessorClient());
        send(QUEUE, "before");
        awaitCount(0, QUEUE, "SizeInBytes");

        host.restart();
        send(QUEUE, "after");
        assertEquals(List.of("before", "after"), List.of(next(seen), next(seen)));
    }

    @Test
    void aSessionProcessorGoesOnAfterARestart() {
        start(connect().retryOptions(retries()).sessionProcessor().queueName(SESSIONS).processError(expected -> { })
            .processMessage(context -> seen.add(body(context.getMessage()))).buildProcessorClient());
        sendToSession("ann", "before");
        awaitCount(0, SESSIONS, "SizeInBytes");

        host.restart();
        sendToSession("ann", "after");
        assertEquals(List.of("before", "after"), List.of(next(seen), next(seen)));
    }

    @Test
    void aDroppedConnectionFreesItsSession() throws IOException {
        sendToSession("ann", "a");
        var cable = closeLater(new Cable(host.port()));
        receiveOne(closeLater(sessions(connect(cable)).acceptSession("ann")));
        cable.cut();
        assertEquals(1, receiveOne(closeLater(sessions(connect()).acceptNextSession())).getDeliveryCount());
    }
}
