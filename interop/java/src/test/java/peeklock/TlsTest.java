package peeklock;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.azure.core.amqp.AmqpRetryOptions;
import com.azure.core.amqp.AmqpTransportType;
import com.azure.core.credential.AccessToken;
import com.azure.core.credential.TokenCredential;
import com.azure.core.exception.ClientAuthenticationException;
import com.azure.messaging.servicebus.ServiceBusClientBuilder;
import com.azure.messaging.servicebus.ServiceBusFailureReason;
import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.administration.ServiceBusAdministrationClient;
import com.azure.messaging.servicebus.administration.ServiceBusAdministrationClientBuilder;
import com.azure.messaging.servicebus.administration.models.CreateQueueOptions;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import reactor.core.publisher.Mono;

/** Clients as production code makes them: over TLS or WebSockets, with a key or a token credential. */
class TlsTest extends TrustedFixture {
    @ParameterizedTest
    @EnumSource
    void aKey(AmqpTransportType transport) {
        roundTrip(connect(host.said("tlsConnectionString")).transportType(transport));
    }

    @ParameterizedTest
    @EnumSource
    void aToken(AmqpTransportType transport) {
        roundTrip(connectWith("token").transportType(transport));
    }

    @ParameterizedTest
    @EnumSource
    void aForeignToken(AmqpTransportType transport) {
        String queue = freshQueue();
        var sender = sender(connectWith("foreignToken").transportType(transport), queue);
        assertFails(ServiceBusFailureReason.UNAUTHORIZED, () -> sender.sendMessage(new ServiceBusMessage("a")));
        assertEquals(0, host.count(queue, "Active"));
    }

    @Test
    void managementWithAToken() {
        String source = fresh();
        String target = freshQueue();
        manageWith("token").createQueue(source, new CreateQueueOptions().setForwardTo(target)); // sends a second token
        assertThrows(ClientAuthenticationException.class, () -> manageWith("foreignToken").deleteQueue(source));
        assertTrue(admin.getQueue(source).getForwardTo().endsWith("/" + target));
    }

    private void roundTrip(ServiceBusClientBuilder connection) {
        String queue = freshQueue();
        byte[] body = new byte[200 * 1024]; // many frames and TLS records
        new Random(1).nextBytes(body);
        sender(connection, queue).sendMessage(new ServiceBusMessage(body));
        var receiver = receiver(connection.receiver().queueName(queue));
        var message = receiveOne(receiver);
        assertArrayEquals(body, message.getBody().toBytes());
        receiver.renewMessageLock(message);
        receiver.complete(message);
        assertEquals(List.of(), peek(receiver));
    }

    /** A namespace has no port here, so without the custom endpoint the client would use 5671 or 443. */
    private ServiceBusClientBuilder connectWith(String token) {
        return new ServiceBusClientBuilder().credential("localhost", credential(token))
            .customEndpointAddress("https://localhost:" + host.port())
            .retryOptions(new AmqpRetryOptions().setMaxRetries(0).setTryTimeout(PATIENCE));
    }

    /** Given a credential, the admin client keeps the namespace's port. */
    private ServiceBusAdministrationClient manageWith(String token) {
        return new ServiceBusAdministrationClientBuilder().credential("localhost:" + host.port(), credential(token))
            .retryOptions(NO_RETRIES).buildClient();
    }

    private TokenCredential credential(String token) {
        return request -> Mono.just(new AccessToken(host.said(token), inAnHour()));
    }
}
