package peeklock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.azure.core.util.IterableStream;
import com.azure.messaging.servicebus.ServiceBusClientBuilder;
import com.azure.messaging.servicebus.ServiceBusFailureReason;
import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.ServiceBusReceivedMessage;
import com.azure.messaging.servicebus.ServiceBusReceiverClient;
import com.azure.messaging.servicebus.ServiceBusSenderClient;
import com.azure.messaging.servicebus.ServiceBusTransactionContext;
import com.azure.messaging.servicebus.models.AbandonOptions;
import com.azure.messaging.servicebus.models.CompleteOptions;
import com.azure.messaging.servicebus.models.DeadLetterOptions;
import com.azure.messaging.servicebus.models.DeferOptions;
import com.azure.messaging.servicebus.models.SubQueue;
import java.io.IOException;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

class TransactionTest extends Fixture {
    private ServiceBusSenderClient sender;
    private ServiceBusReceiverClient receiver;

    /** A transaction belongs to a connection, so its clients come from one builder. */
    private void openClients(ServiceBusClientBuilder connection) {
        sender = sender(connection, QUEUE);
        receiver = receiver(connection.receiver().queueName(QUEUE));
    }

    @BeforeEach
    void openClients() {
        openClients(connect());
    }

    @Test
    void settlementsTakeEffectAtTheCommit() {
        sender.sendMessages(messages("completed", "abandoned", "deferred", "dead"));
        var transaction = settleEachWay(receive(receiver, 4));
        assertEquals(4, host.count(QUEUE, "Locked"));
        receiver.commitTransaction(transaction);

        assertEquals(List.of("abandoned", "deferred"), peek(receiver));
        var abandoned = receiveOne(receiver);
        assertEquals(1, abandoned.getDeliveryCount());
        assertEquals(Map.of("was", "abandoned"), abandoned.getApplicationProperties());
        assertEquals(Map.of("was", "deferred"), receiver.receiveDeferredMessage(3).getApplicationProperties());
        var dead = receiveOne(deadLetters(QUEUE));
        assertEquals("why", dead.getDeadLetterReason());
        assertEquals("dead", dead.getApplicationProperties().get("was"));
    }

    @Test
    void afterARollbackTheMessagesStayLockedAndThenComeBack() {
        sender.sendMessages(messages("a", "b", "c", "d"));
        var got = receive(receiver, 4);
        receiver.rollbackTransaction(settleEachWay(got));
        assertEquals(4, host.count(QUEUE, "Locked"));
        assertEquals(Collections.nCopies(4, Map.of()),
            receiver.peekMessages(4).stream().map(ServiceBusReceivedMessage::getApplicationProperties).toList());

        // The SDK counts them as settled, so a second try has to wait for a new delivery.
        assertThrows(IllegalArgumentException.class, () -> receiver.complete(got.get(0)));
        host.advance(PAST_THE_LOCK);
        var back = receive(receiver, 4);
        receiver.complete(back.get(0));
        receiver.deadLetter(back.get(1));
        var again = receiver.createTransaction();
        receiver.complete(back.get(2), within(again));
        receiver.commitTransaction(again);
        assertEquals(List.of("d"), peek(receiver));
        assertEquals(List.of("b"), peek(deadLetters(QUEUE)));
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void deferredMessagesAreSettledThroughManagement(boolean commit) {
        sender.sendMessages(messages("completed", "abandoned", "deferred", "dead"));
        receive(receiver, 4).forEach(receiver::defer);
        var transaction = settleEachWay(receiver.receiveDeferredMessageBatch(List.of(1L, 2L, 3L, 4L)).stream().toList());
        assertEquals(4, host.count(QUEUE, "Locked"));
        end(transaction, commit);
        assertEquals(commit ? 0 : 4, host.count(QUEUE, "Locked"));
        assertEquals(commit ? 2 : 0, host.count(QUEUE, "Deferred"));
        assertEquals(commit ? 1 : 0, host.count(QUEUE, "DeadLetters/Active"));
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void sendsAndSchedulesAppearOnlyAtTheCommit(boolean commit) {
        var transaction = sender.createTransaction();
        sender.sendMessage(new ServiceBusMessage("a"), transaction);
        sender.sendMessages(messages("b", "c"), transaction);
        sender.scheduleMessage(new ServiceBusMessage("d"), inAnHour(), transaction);
        var numbers = sender.scheduleMessages(messages("e", "f"), inAnHour(), transaction);
        // The SDK asks only when its result is read.
        assertEquals(2, IterableStream.of(numbers).stream().count());
        assertEquals(List.of(), peek(receiver));
        end(transaction, commit);

        assertEquals(commit ? 3 : 0, host.count(QUEUE, "Active"));
        assertEquals(commit ? 3 : 0, host.count(QUEUE, "Scheduled"));
    }

    @Test
    void aNumberFromATransactionCancelsItsMessage() {
        var transaction = sender.createTransaction();
        sender.sendMessage(new ServiceBusMessage("now"), transaction);
        long cancelled = sender.scheduleMessage(new ServiceBusMessage("cancelled"), inAnHour(), transaction);
        long kept = sender.scheduleMessage(new ServiceBusMessage("kept"), inAnHour(), transaction);
        send(QUEUE, "meanwhile");
        sender.commitTransaction(transaction);

        assertEquals("kept", body(receiver.peekMessage(kept)));
        sender.cancelScheduledMessage(cancelled);
        host.advance(Duration.ofHours(2));
        assertEquals(List.of("meanwhile", "now", "kept"), bodies(receive(receiver, 3)));
        assertEquals(3, peek(receiver).size());
    }

    @Test
    void twoTransactionsOnAConnectionAreIndependent() {
        var first = sender.createTransaction();
        var second = sender.createTransaction();
        sender.sendMessage(new ServiceBusMessage("first"), first);
        sender.sendMessage(new ServiceBusMessage("second"), second);
        sender.commitTransaction(second);
        sender.rollbackTransaction(first);
        sender.commitTransaction(sender.createTransaction());
        assertEquals(List.of("second"), peek(receiver));
    }

    @Test
    void theAsyncClientsTransactToo() {
        var async = closeLater(connect().sender().queueName(QUEUE).buildAsyncClient());
        async.createTransaction().flatMap(transaction -> Flux.fromIterable(messages("a", "b", "c"))
            .flatMap(message -> async.sendMessage(message, transaction))
            .then(Mono.defer(() -> async.commitTransaction(transaction)))).block(PATIENCE);
        assertEquals(3, host.count(QUEUE, "Active"));
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void aSessionTakesPart(boolean commit) {
        sendToSession("ann", "request");
        var connection = connect();
        sender = sender(connection, SESSIONS);
        receiver = closeLater(sessions(connection).acceptSession("ann"));
        var transaction = sender.createTransaction();
        receiver.complete(receiveOne(receiver), within(transaction));
        sender.sendMessage(new ServiceBusMessage("reply").setSessionId("ann"), transaction);
        end(transaction, commit);
        assertEquals(List.of(commit ? "reply" : "request"), peek(receiver));
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void aTopicAndItsSubscriptionsAreOneEntity(boolean commit) {
        host.topic(TOPIC);
        host.subscription(TOPIC, "one", Map.of());
        host.subscription(TOPIC, "two", Map.of());
        var connection = connect();
        sender = sender(connection, TOPIC);
        receiver = subscriber(connection, "one");
        end(answer(), commit);
        assertEquals(List.of(commit ? "reply" : "request"), peek(receiver));
        assertEquals(commit ? List.of("request", "reply") : List.of("request"), peek(subscriber(connection, "two")));
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void crossEntityModeSendsToOtherEntities(boolean commit) {
        host.queue("invoices", Map.of());
        host.topic(TOPIC);
        host.subscription(TOPIC, "all", Map.of());
        send(QUEUE, "order");
        var connection = connect().enableCrossEntityTransactions();
        openClients(connection);
        var order = receiveOne(receiver);
        var invoices = sender(connection, "invoices");
        var events = sender(connection, TOPIC);

        var transaction = receiver.createTransaction();
        receiver.complete(order, within(transaction));
        invoices.sendMessage(new ServiceBusMessage("invoice"), transaction);
        events.sendMessage(new ServiceBusMessage("event"), transaction);
        assertEquals(List.of(), held("invoices"));
        end(transaction, commit);

        awaitCount(0, QUEUE, "Transfers");
        assertEquals(commit ? List.of() : List.of("order"), held(QUEUE));
        assertEquals(commit ? List.of("invoice") : List.of(), held("invoices"));
        assertEquals(commit ? List.of("event") : List.of(), peek(subscriber(connect(), "all")));
    }

    @Test
    void crossEntityModeCanStartAtASubscriptionAndSchedule() {
        host.topic(TOPIC);
        host.subscription(TOPIC, "all", Map.of());
        send(TOPIC, "event");
        var connection = connect().enableCrossEntityTransactions();
        receiver = subscriber(connection, "all");
        var event = receiveOne(receiver);
        sender = sender(connection, QUEUE);
        var transaction = receiver.createTransaction();
        receiver.complete(event, within(transaction));
        sender.sendMessage(new ServiceBusMessage("now"), transaction);
        sender.scheduleMessage(new ServiceBusMessage("later"), inAnHour(), transaction);
        long cancelled = sender.scheduleMessage(new ServiceBusMessage("cancelled"), inAnHour(), transaction);
        receiver.commitTransaction(transaction);

        assertEquals(List.of(), peek(receiver));
        awaitCount(2, QUEUE, "Scheduled");
        sender.cancelScheduledMessage(cancelled);
        assertEquals(1, host.count(QUEUE, "Scheduled"));
        host.advance(Duration.ofHours(2));
        assertEquals(List.of("now", "later"), bodies(receive(receiver(QUEUE), 2)));
    }

    @Test
    void crossEntityModeReceivesOnlyFromItsFirstEntity() {
        var connection = connect().enableCrossEntityTransactions();
        sender(connection, QUEUE).sendMessage(new ServiceBusMessage("a"));
        assertRefused("cannot span", () -> sessions(connection).acceptSession("ann"));
    }

    @Test
    void whatTheOtherEntityRefusesIsATransferDeadLetter() {
        send(QUEUE, "order");
        host.queue("invoices", Map.of());
        var connection = connect().enableCrossEntityTransactions();
        openClients(connection);
        var order = receiveOne(receiver);
        var transaction = receiver.createTransaction();
        receiver.complete(order, within(transaction));
        sender(connection, "invoices").sendMessage(new ServiceBusMessage("invoice"), transaction);
        host.queue("invoices", Map.of("SendDisabled", true));
        receiver.commitTransaction(transaction);

        var refused = receiver(connect().receiver().queueName(QUEUE).subQueue(SubQueue.TRANSFER_DEAD_LETTER_QUEUE));
        assertEquals("invoice", body(receiveOne(refused)));
    }

    /** The SDK reads no outcome of a send in a transaction, so only the commit can tell of a refusal. */
    @Test
    void withoutCrossEntityModeASecondEntityFailsTheCommit() {
        host.queue("invoices", Map.of());
        var connection = connect();
        openClients(connection);
        var transaction = answer();
        sender(connection, "invoices").sendMessage(new ServiceBusMessage("invoice"), transaction);
        assertCommitFails("cannot span", transaction);
        assertEquals(List.of(), held("invoices"));
    }

    @Test
    void tooManyMessagesFailTheCommit() {
        var transaction = answer();
        sender.sendMessages(messages(Collections.nCopies(100, "more").toArray(String[]::new)), transaction);
        assertCommitFails("more than 100 messages", transaction);
    }

    @Test
    void aLockThatRanOutFailsTheCommit() {
        host.queue(QUEUE, Map.of("LockDuration", Duration.ofSeconds(60).toNanos()));
        var transaction = answer();
        host.advance(Duration.ofSeconds(61));
        assertCommitFails("The lock supplied is invalid", transaction);
    }

    @Test
    void aLockThatWasAlreadyLostFailsItsSettlementAndTheCommit() {
        send(QUEUE, "request");
        var request = receiveOne(receiver);
        host.advance(PAST_THE_LOCK);
        var transaction = sender.createTransaction();
        sender.sendMessage(new ServiceBusMessage("reply"), transaction);
        assertFails(ServiceBusFailureReason.MESSAGE_LOCK_LOST, () -> receiver.complete(request, within(transaction)));
        assertCommitFails("amqp:transaction:rollback", transaction);
    }

    @Test
    void aTransactionTimesOut() {
        var transaction = answer();
        host.advance(Duration.ofMinutes(3));
        assertCommitFails("amqp:transaction:timeout", transaction);
    }

    @Test
    void aTransactionEndsOnlyOnce() {
        var transaction = answer();
        sender.rollbackTransaction(transaction);
        assertCommitFails("amqp:transaction:unknown-id", transaction);
    }

    @Test
    void aLostConnectionRollsBack() throws IOException {
        var cable = closeLater(new Cable(host.port()));
        var connection = connect(cable).retryOptions(retries());
        openClients(connection);
        var transaction = answer();
        cable.cut();
        // A send is retried until the client has reconnected, and a commit is not.
        sender(connection, SESSIONS).sendMessage(new ServiceBusMessage("hello").setSessionId("ann"));
        assertCommitFails("amqp:transaction:unknown-id", transaction);
        host.advance(PAST_THE_LOCK);
        assertEquals("request", body(receiveOne(receiver(QUEUE))));
    }

    @Test
    void aRestartKeepsWhatWasCommittedAndNothingElse() {
        sender.commitTransaction(answer());
        var open = sender.createTransaction();
        receiver.complete(receiveOne(receiver), within(open));
        sender.sendMessage(new ServiceBusMessage("uncommitted"), open);
        host.restart();
        assertEquals(List.of("reply"), held(QUEUE));
        assertEquals("reply", body(receiveOne(receiver(QUEUE))));
    }

    /** Sends a request, and returns an open transaction that completes it and sends a reply. */
    private ServiceBusTransactionContext answer() {
        sender.sendMessage(new ServiceBusMessage("request"));
        var request = receiveOne(receiver);
        var transaction = sender.createTransaction();
        receiver.complete(request, within(transaction));
        sender.sendMessage(new ServiceBusMessage("reply"), transaction);
        return transaction;
    }

    /** Expects that neither half of an answer has happened. */
    private void assertCommitFails(String words, ServiceBusTransactionContext transaction) {
        assertRefused(words, () -> sender.commitTransaction(transaction));
        assertEquals(List.of("request"), held(QUEUE));
    }

    private ServiceBusTransactionContext settleEachWay(List<ServiceBusReceivedMessage> four) {
        var transaction = receiver.createTransaction();
        receiver.complete(four.get(0), within(transaction));
        receiver.abandon(four.get(1),
            new AbandonOptions().setPropertiesToModify(Map.of("was", "abandoned")).setTransactionContext(transaction));
        receiver.defer(four.get(2),
            new DeferOptions().setPropertiesToModify(Map.of("was", "deferred")).setTransactionContext(transaction));
        receiver.deadLetter(four.get(3), new DeadLetterOptions().setDeadLetterReason("why")
            .setPropertiesToModify(Map.of("was", "dead")).setTransactionContext(transaction));
        return transaction;
    }

    private void end(ServiceBusTransactionContext transaction, boolean commit) {
        if (commit) {
            sender.commitTransaction(transaction);
        } else {
            sender.rollbackTransaction(transaction);
        }
    }

    private static CompleteOptions within(ServiceBusTransactionContext transaction) {
        return new CompleteOptions().setTransactionContext(transaction);
    }
}
