package peeklock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;

import com.azure.core.amqp.models.AmqpMessageBody;
import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.ServiceBusReceivedMessage;
import java.net.URI;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.util.Arrays;
import java.util.Date;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Collectors;
import org.apache.qpid.proton.amqp.Binary;
import org.apache.qpid.proton.amqp.UnsignedByte;
import org.apache.qpid.proton.amqp.UnsignedInteger;
import org.apache.qpid.proton.amqp.UnsignedLong;
import org.apache.qpid.proton.amqp.UnsignedShort;

/** Java's part in the matrix of interop/README.md. The SDK can write every case. */
final class Matrix {
    private static final byte[] DATA = {0, 1, (byte) 0xfe, (byte) 0xff};
    private static final String TEXT = "héllo ✓";
    private static final OffsetDateTime MOMENT = OffsetDateTime.parse("2024-02-29T01:02:03.004Z");

    private Matrix() {
    }

    public static void main(String[] args) {
        // The SDK's threads would keep a failed run alive.
        Thread.currentThread().setUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            System.exit(1);
        });
        if (args.length == 3 && args[0].equals("send")) {
            send(args[1], args[2]);
        } else if (args.length == 4 && args[0].equals("check")) {
            receive(args[1], args[2], args[3]);
        } else {
            throw new IllegalArgumentException("usage: send CONNECTION TOPIC | check CONNECTION TOPIC SUBSCRIPTION");
        }
        System.exit(0);
    }

    private static void send(String connection, String topic) {
        try (var sender = Fixture.connect(connection).sender().topicName(topic).buildClient()) {
            cases().values().forEach(sender::sendMessage);
            sender.sendMessage(new ServiceBusMessage(DATA).setMessageId("end"));
        }
    }

    private static void receive(String connection, String topic, String subscription) {
        try (var receiver = Fixture.connect(connection).receiver().topicName(topic).subscriptionName(subscription)
                .maxAutoLockRenewDuration(Duration.ZERO).buildClient()) {
            while (true) {
                var message = Fixture.receiveOne(receiver);
                receiver.complete(message);
                if (message.getMessageId().equals("end")) {
                    return;
                }
                check(message);
                System.out.println(message.getMessageId());
            }
        }
    }

    /** Makes the messages anew, since the SDK changes those that it sends. */
    static Map<String, ServiceBusMessage> cases() {
        Map<String, ServiceBusMessage> cases = new LinkedHashMap<>();
        cases.put("body-data", new ServiceBusMessage(DATA));
        cases.put("body-value-string", new ServiceBusMessage(AmqpMessageBody.fromValue(TEXT)));
        cases.put("body-value-map", new ServiceBusMessage(AmqpMessageBody.fromValue(Map.of("a", 1, "b", "x"))));
        cases.put("body-sequence", new ServiceBusMessage(AmqpMessageBody.fromSequence(List.of(1, "two", 3.5))));
        cases.put("fields", new ServiceBusMessage(DATA).setSubject("s").setContentType("text/plain").setCorrelationId("c")
            .setTo("t").setReplyTo("r").setSessionId("k").setPartitionKey("k").setReplyToSessionId("rs")
            .setTimeToLive(Duration.ofHours(1)));
        cases.put("string", property(TEXT));
        cases.put("bool", property(true));
        cases.put("null", property(null));
        cases.put("byte", property((byte) -7));
        cases.put("short", property((short) -300));
        cases.put("int", property(-70_000));
        cases.put("long", property(1L << 40));
        cases.put("ubyte", property(UnsignedByte.valueOf("200")));
        cases.put("ushort", property(UnsignedShort.valueOf("60000")));
        cases.put("uint", property(UnsignedInteger.valueOf(4_000_000_000L)));
        cases.put("ulong", property(UnsignedLong.valueOf(1L << 41)));
        cases.put("float", property(1.5f));
        cases.put("double", property(0.1));
        cases.put("timestamp", property(Date.from(MOMENT.toInstant())));
        cases.put("uuid", property(UUID.fromString("00010203-0405-0607-0809-0a0b0c0d0e0f")));
        cases.put("binary", property(new Binary(new byte[] {0, (byte) 0xff})));
        cases.put("timespan", property(Duration.ofSeconds(90)));
        cases.put("uri", property(URI.create("https://example.test/a")));
        cases.put("datetime-offset", property(MOMENT));
        cases.forEach((id, message) -> message.setMessageId(id));
        return cases;
    }

    private static ServiceBusMessage property(Object value) {
        var message = new ServiceBusMessage(DATA);
        message.getApplicationProperties().put("p", value);
        return message;
    }

    /** Holds a property to its exact type, as well as its value. */
    static void check(ServiceBusReceivedMessage got) {
        String id = got.getMessageId();
        var want = cases().get(id);
        assertNotNull(want, "unknown case " + id);
        assertEquals(want.getApplicationProperties(), got.getApplicationProperties(), id);
        assertEquals(content(want.getRawAmqpMessage().getBody()), content(got.getRawAmqpMessage().getBody()), id);
        if (id.equals("fields")) {
            assertEquals(List.of("s", "text/plain", "c", "t", "r", "k", "k", "rs", Duration.ofHours(1)),
                Arrays.asList(got.getSubject(), got.getContentType(), got.getCorrelationId(), got.getTo(), got.getReplyTo(),
                    got.getSessionId(), got.getPartitionKey(), got.getReplyToSessionId(), got.getTimeToLive()));
        }
    }

    private static List<Object> content(AmqpMessageBody body) {
        return List.of(body.getBodyType(), switch (body.getBodyType()) {
            case DATA -> new Binary(body.getFirstData());
            case VALUE -> widen(body.getValue());
            case SEQUENCE -> widen(body.getSequence());
        });
    }

    /** Makes every whole number a long: in a body, the matrix leaves their width to the sender. */
    private static Object widen(Object value) {
        if (value instanceof List<?> list) {
            return list.stream().map(Matrix::widen).toList();
        }
        if (value instanceof Map<?, ?> map) {
            return map.entrySet().stream().collect(Collectors.toMap(Map.Entry::getKey, entry -> widen(entry.getValue())));
        }
        if (value instanceof Number number && number.doubleValue() == number.longValue()) {
            return number.longValue();
        }
        return value;
    }
}
