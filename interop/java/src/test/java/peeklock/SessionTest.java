package peeklock;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.azure.messaging.servicebus.ServiceBusMessage;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class SessionTest extends Fixture {
    @Test
    void aNamedSessionGivesItsOwnMessagesInOrder() {
        sendToSession("bob", "other");
        sendToSession("ann", "a", "b", "c");
        var receiver = accept("ann");
        assertEquals(List.of("a", "b", "c"), peek(receiver));
        var got = receive(receiver, 3);
        assertEquals(List.of("a", "b", "c"), bodies(got));
        got.forEach(receiver::complete);
        assertEquals(List.of(), peek(receiver));
    }

    @Test
    void theNextSessionIsOneThatNobodyHolds() {
        sendToSession("ann", "a");
        sendToSession("bob", "b");
        accept("ann");
        var receiver = closeLater(sessions(connect()).acceptNextSession());
        assertEquals("bob", receiver.getSessionId());
        assertEquals("b", body(receiveOne(receiver)));
    }

    @Test
    void stateOutlivesItsHolderAndCanBeCleared() {
        sendToSession("ann", "a");
        var first = accept("ann");
        assertNull(first.getSessionState());
        first.setSessionState(new byte[] {1, 2});
        first.close();

        var second = closeLater(sessions(connect()).acceptNextSession());
        assertArrayEquals(new byte[] {1, 2}, second.getSessionState());
        second.setSessionState(null);
        assertNull(second.getSessionState());
    }

    /** The SDK names a link after its session, so these two links have one name. */
    @Test
    void oneConnectionHoldsLikeNamedSessionsOfTwoQueues() {
        host.queue("wishes", Map.of("RequiresSession", true));
        sendToSession("ann", "cart");
        sender("wishes").sendMessage(new ServiceBusMessage("wish").setSessionId("ann"));
        var connection = connect();
        var cart = closeLater(sessions(connection).acceptSession("ann"));
        var wish = closeLater(closeLater(connection.sessionReceiver().queueName("wishes").buildClient()).acceptSession("ann"));
        cart.setSessionState(new byte[] {1});
        assertNull(wish.getSessionState());
        assertEquals("cart", body(receiveOne(cart)));
        assertEquals("wish", body(receiveOne(wish)));
    }

    @Test
    void aClientAcceptsASessionAgain() {
        sendToSession("ann", "a");
        var sessions = sessions(connect());
        try (var first = sessions.acceptSession("ann")) {
            receiveOne(first);
        }
        var again = receiveOne(closeLater(sessions.acceptNextSession()));
        assertEquals("a", body(again));
        assertEquals(0, again.getDeliveryCount());
    }

    @Test
    void everySettlementWorksInASession() {
        sendToSession("ann", "abandoned", "deferred", "dead");
        var receiver = accept("ann");
        var got = receive(receiver, 3);
        receiver.abandon(got.get(0));
        receiver.defer(got.get(1));
        receiver.deadLetter(got.get(2));

        receiver.complete(receiver.receiveDeferredMessage(got.get(1).getSequenceNumber()));
        assertEquals(List.of("abandoned"), peek(receiver));
        assertEquals(1, receiveOne(receiver).getDeliveryCount());
        assertEquals("dead", body(receiveOne(deadLetters(SESSIONS))));
    }

    @Test
    void aRenewedSessionLockOutlastsItsFirstTerm() {
        sendToSession("ann", "a");
        var receiver = accept("ann");
        var message = receiveOne(receiver);
        host.advance(Duration.ofMinutes(3));
        assertTrue(receiver.renewSessionLock().isAfter(OffsetDateTime.now().plusMinutes(3)));
        host.advance(Duration.ofMinutes(3));
        receiver.complete(message);
        assertEquals(List.of(), peek(receiver));
    }
}
