package peeklock;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** A server in a process of its own, arranged through the calls in interop/README.md. */
final class Host {
    private static final ObjectMapper JSON = new ObjectMapper();

    /**
     * The one host that tests reach over TLS. It ends with the JVM. It comes before the
     * HTTP client, because making that fixes the JVM's trust store for good.
     */
    static final Host TRUSTED = assertDoesNotThrow(() -> new Host().trust());

    private static final HttpClient HTTP = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

    private final Process process;
    private final JsonNode greeting;

    Host() throws IOException {
        String program = Objects.requireNonNull(System.getenv("INTEROP_HOST"), "INTEROP_HOST is not set: use ./run test");
        process = new ProcessBuilder(program).redirectError(ProcessBuilder.Redirect.INHERIT).start();
        greeting = JSON.readTree(process.inputReader().readLine());
    }

    /** Does what docs/tls.md asks of a user. */
    private Host trust() throws IOException, InterruptedException {
        String keytool = Path.of(System.getProperty("java.home"), "bin", "keytool").toString();
        String store = Path.of(said("caFile")).resolveSibling("peeklock.p12").toString();
        Process importing = new ProcessBuilder(keytool, "-importcert", "-noprompt", "-file", said("caFile"),
            "-keystore", store, "-storepass", "changeit").redirectErrorStream(true).start();
        List<String> output = importing.inputReader().lines().toList();
        assertEquals(0, importing.waitFor(), output::toString);
        System.setProperty("javax.net.ssl.trustStore", store);
        System.setProperty("javax.net.ssl.trustStorePassword", "changeit");
        return this;
    }

    /** Reads one field of the host's greeting. */
    String said(String field) {
        return greeting.required(field).asText();
    }

    String connectionString() {
        return said("connectionString");
    }

    int port() {
        return URI.create("amqp://" + greeting.get("address").asText()).getPort();
    }

    /** Creates the queue, or replaces its settings. */
    void queue(String name, Map<String, ?> config) {
        post("/queue", Map.of("Name", name, "Config", config));
    }

    void topic(String name) {
        post("/topic", Map.of("Name", name));
    }

    void subscription(String topic, String name, Map<String, ?> config) {
        post("/subscription", Map.of("Topic", topic, "Name", name, "Config", config));
    }

    /** Creates a subscription with rules, each of which has the fields of broker.Rule. */
    void subscription(String topic, String name, List<?> rules) {
        post("/subscription", Map.of("Topic", topic, "Name", name, "Rules", rules));
    }

    /** Reads one number of broker.Stats, such as "Active" or "DeadLetters/Active". */
    int count(String queue, String field) {
        return post("/stats", Map.of("Name", queue)).requiredAt("/" + field).intValue();
    }

    void advance(Duration by) {
        post("/advance", Map.of("Seconds", by.toSeconds()));
    }

    void stop() {
        post("/stop", Map.of());
    }

    void restart() {
        stop();
        post("/start", Map.of());
    }

    void exit() throws IOException, InterruptedException {
        process.getOutputStream().close();
        assertEquals(0, process.waitFor(), "the host's exit status");
    }

    private JsonNode post(String path, Map<String, ?> body) {
        try {
            var request = HttpRequest.newBuilder(URI.create(greeting.get("control").asText() + path))
                .POST(HttpRequest.BodyPublishers.ofString(JSON.writeValueAsString(body))).build();
            var response = HTTP.send(request, HttpResponse.BodyHandlers.ofString());
            assertEquals(200, response.statusCode(), response.body());
            return JSON.readTree(response.body());
        } catch (IOException | InterruptedException e) {
            throw new IllegalStateException("posting " + path + " to the host", e);
        }
    }
}
