package peeklock;

import com.azure.core.http.policy.FixedDelayOptions;
import com.azure.core.http.policy.RetryOptions;
import com.azure.core.util.UrlBuilder;
import com.azure.messaging.servicebus.administration.ServiceBusAdministrationClient;
import com.azure.messaging.servicebus.administration.ServiceBusAdministrationClientBuilder;
import java.time.Duration;
import java.util.Map;
import java.util.UUID;
import org.junit.jupiter.api.BeforeEach;

/** Gives tests the one host whose CA the JVM trusts. They share it, so they use fresh names and leave its clock alone. */
abstract class TrustedFixture extends Fixture {
    static final RetryOptions NO_RETRIES = new RetryOptions(new FixedDelayOptions(0, Duration.ZERO));

    final ServiceBusAdministrationClient admin = manage(Host.TRUSTED.connectionString());

    @BeforeEach
    @Override
    void startHost() {
        host = Host.TRUSTED;
    }

    /** Given a connection string, the admin client drops the endpoint's port and uses HTTPS on 443. The policy puts it back. */
    static ServiceBusAdministrationClient manage(String connectionString) {
        int port = Host.TRUSTED.port();
        return new ServiceBusAdministrationClientBuilder().connectionString(connectionString).retryOptions(NO_RETRIES)
            .addPolicy((call, next) -> {
                var request = call.getHttpRequest();
                request.setUrl(UrlBuilder.parse(request.getUrl()).setPort(port).toString());
                return next.process();
            }).buildClient();
    }

    static String fresh() {
        return UUID.randomUUID().toString();
    }

    String freshQueue() {
        String name = fresh();
        host.queue(name, Map.of("LockDuration", Duration.ofMinutes(5).toNanos()));
        return name;
    }

    String freshTopic(String... subscriptions) {
        String name = fresh();
        host.topic(name);
        for (String subscription : subscriptions) {
            host.subscription(name, subscription, Map.of());
        }
        return name;
    }
}
