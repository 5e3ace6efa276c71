"""Event Grid through azure-eventgrid: publishing to custom topics, and pull delivery from namespace topics."""

import base64
import json
import queue
import threading
import uuid
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from azure.core.credentials import AzureKeyCredential, AzureSasCredential
from azure.core.exceptions import ClientAuthenticationError, HttpResponseError
from azure.core.messaging import CloudEvent
from azure.eventgrid import EventGridConsumerClient, EventGridEvent, EventGridPublisherClient, generate_sas

from credential import Credential

KEY = base64.b64encode(b"a key of thirty-two bytes, or so").decode()
DATA = {"total": 12345678901234567890, "note": "é <b>"}


@pytest.fixture(autouse=True)
def trust(host, monkeypatch):
    """The client of a custom topic drops its options, so only the environment can name the authority."""
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", host.ca_file)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def webhook():
    """Passes both handshakes, and keeps what is delivered."""
    bodies = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_OPTIONS(self):
            self.answer(b"")

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.headers["aeg-event-type"] == "SubscriptionValidation":
                code = EventGridEvent.from_dict(body[0]).data["validationCode"]
                self.answer(json.dumps({"validationResponse": code}).encode())
            else:
                bodies.put(body)
                self.answer(b"")

        def answer(self, body):
            self.send_response(200)
            self.send_header("WebHook-Allowed-Origin", "*")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/hook", bodies
        server.shutdown()


def create(host, settings, properties):
    """Makes a topic with one subscription, "sub"."""
    topic = uuid.uuid4().hex
    host.api("PUT", f"/eventgrid/topics/{topic}", {"key": KEY, **settings})
    host.api("PUT", f"/eventgrid/topics/{topic}/subscriptions/sub", {"properties": properties})
    return topic


def custom_topic(host, schema, url):
    destination = {"endpointType": "WebHook", "properties": {"endpointUrl": url}}
    topic = create(host, {"inputSchema": schema}, {"destination": destination})
    return f"https://{host.namespace}/{topic}/api/events"


def signature(endpoint, life=timedelta(hours=1)):
    return AzureSasCredential(generate_sas(endpoint, KEY, datetime.now(UTC) + life))


@pytest.mark.parametrize("proof", ["key", "signature", "token"])
def test_the_event_grid_schema_arrives(host, webhook, proof):
    url, bodies = webhook
    endpoint = custom_topic(host, "EventGridSchema", url)
    credential = {"key": AzureKeyCredential(KEY), "signature": signature(endpoint), "token": Credential(host.token)}
    sent = EventGridEvent(subject="/orders/7", event_type="Paid", data=DATA, data_version="1")
    with EventGridPublisherClient(endpoint, credential[proof]) as client:
        client.send(sent)
    (got,) = map(EventGridEvent.from_dict, bodies.get())
    assert (got.id, got.subject, got.event_type, got.data) == (str(sent.id), "/orders/7", "Paid", DATA)


@pytest.mark.parametrize("data", [DATA, b"\x00\xff"], ids=["json", "bytes"])
def test_cloud_events_arrive_over_plain_http(host, webhook, data):
    url, bodies = webhook
    endpoint = custom_topic(host, "CloudEventSchemaV1_0", url).replace("https:", "http:")
    sent = CloudEvent(source="/shop", type="Paid", data=data, extensions={"region": "eu"})
    with EventGridPublisherClient(endpoint, AzureKeyCredential(KEY)) as client:
        client.send(sent)
    got = CloudEvent.from_dict(bodies.get())
    assert (got.id, got.time, got.data, got.extensions["region"]) == (sent.id, sent.time, data, "eu")


def test_refusals(host, webhook):
    endpoint = custom_topic(host, "EventGridSchema", webhook[0])
    good = EventGridEvent(subject="s", event_type="Paid", data=DATA, data_version="1")
    for bad in AzureKeyCredential("d3Jvbmc="), signature(endpoint, -timedelta(hours=1)), Credential(host.foreign_token):
        with EventGridPublisherClient(endpoint, bad) as client, pytest.raises(ClientAuthenticationError):
            client.send(good)
    blank = EventGridEvent(subject=" ", event_type="Paid", data=DATA, data_version="1")
    with (
        EventGridPublisherClient(endpoint, AzureKeyCredential(KEY)) as client,
        pytest.raises(HttpResponseError, match=r'events\[1\]: "subject" is required'),
    ):
        client.send([good, blank])


@pytest.mark.parametrize("proof", ["key", "token"])
def test_pull(host, proof):
    topic = create(host, {"kind": "namespace"}, {"deliveryConfiguration": {"deliveryMode": "Queue"}})
    endpoint = f"https://{host.namespace}"
    credential = AzureKeyCredential(KEY) if proof == "key" else Credential(host.token)
    with (
        EventGridPublisherClient(endpoint, credential, namespace_topic=topic) as publisher,
        EventGridConsumerClient(endpoint, credential, namespace_topic=topic, subscription="sub") as consumer,
    ):
        publisher.send([CloudEvent(id=name, source="/shop", type="Paid", data=DATA) for name in "abc"])
        received = consumer.receive(max_events=3)
        assert [(r.event.id, r.event.data) for r in received] == [(name, DATA) for name in "abc"]
        a, b, c = ([r.broker_properties.lock_token] for r in received)
        assert consumer.renew_locks(lock_tokens=a).succeeded_lock_tokens == a
        assert consumer.acknowledge(lock_tokens=a).succeeded_lock_tokens == a
        assert consumer.reject(lock_tokens=b).succeeded_lock_tokens == b
        assert consumer.release(lock_tokens=c).succeeded_lock_tokens == c
        (lost,) = consumer.acknowledge(lock_tokens=a).failed_lock_tokens
        assert ([lost.lock_token], lost.error.code) == (a, "TokenLost")
        (again,) = consumer.receive(max_events=3)
        assert (again.event.id, again.broker_properties.delivery_count) == ("c", 2)
