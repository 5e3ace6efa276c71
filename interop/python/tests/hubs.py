"""Event Hubs' clients, sync or async, behind one face."""

import threading
from contextlib import closing

from azure.eventhub import EventData
from steps import PATIENCE, eventually, fresh

from blocking import Blocking

PARTITIONS = ["0", "1", "2", "3"]


def create_hub(host):
    name = fresh()
    host.api("POST", "/eventhubs", {"name": name, "partitionCount": len(PARTITIONS), "consumerGroups": ["billing"]})
    return name


class Hub:
    """Makes clients that never retry unless asked, and closes them with the stack. The async SDK needs a loop."""

    def __init__(self, host, name, stack, package, loop=None):
        self.name = name
        self._host, self._stack, self._package, self.loop = host, stack, package, loop
        self.producer = self.connect("Producer")

    def connect(self, kind, connection_string=None, **options):
        constructor = getattr(self._package, f"EventHub{kind}Client")
        client = (Blocking(constructor, self.loop) if self.loop else constructor).from_connection_string(
            connection_string or self._host.connection_string,
            **{"eventhub_name": self.name, "retry_total": 0} | options,
        )
        return self._stack.enter_context(closing(client))

    def callback(self, function):
        async def coroutine(*args):
            function(*args)

        return coroutine if self.loop else function

    def send(self, *bodies, **options):
        """Sends one batch, to partition 0 unless told otherwise."""
        self.producer.send_batch([EventData(body) for body in bodies], **options or {"partition_id": "0"})

    def read(self, group="$Default", client=None, **options):
        """Reads partition 0 from its start, unless told otherwise. client has the options of the client."""
        consumer = self.connect("Consumer", consumer_group=group, **client or {})
        options = {"partition_id": "0", "starting_position": "-1"} | options
        return self._stack.enter_context(closing(Reader(self, consumer, options)))

    def counts(self):
        """Says how many events each partition has been given."""
        return [self.producer.get_partition_properties(p)["last_enqueued_sequence_number"] + 1 for p in PARTITIONS]

    def read_all(self):
        """Returns the events of each partition."""
        readers = [(n, n and self.read(partition_id=p)) for p, n in zip(PARTITIONS, self.counts(), strict=True)]
        return [reader.take(n) if n else [] for n, reader in readers]

    def await_readers(self, count):
        """The SDK does not announce an attach."""
        eventually(lambda: self._host.api("GET", f"/eventhub?hub={self.name}")["readers"] == count)


class Reader:
    """Receives in the background, and lets the test wait for events or an error."""

    def __init__(self, hub, consumer, options):
        self.events, self.errors = [], []
        self.last_enqueued = None
        self._consumer = consumer
        self._checkpoints = options.pop("checkpoints", False)
        options["on_event_batch"] = hub.callback(self._handle)
        options["on_error"] = hub.callback(lambda _, error: self.errors.append(error))
        if hub.loop:  # once closed, the call would still sleep until its next round of balancing
            self._end = consumer.begin("receive_batch", **options).cancel
        else:
            thread = threading.Thread(target=consumer.receive_batch, kwargs=options, daemon=True)
            thread.start()
            self._end = lambda: thread.join(PATIENCE)

    def _handle(self, context, events):
        self.last_enqueued = context.last_enqueued_event_properties
        self.events += events
        if self._checkpoints:
            context.update_checkpoint()

    def take(self, count=1):
        eventually(lambda: len(self.events) >= count or self.errors)
        if len(self.events) < count:
            raise self.errors[0]
        return [self.events.pop(0) for _ in range(count)]

    def bodies(self, count=1):
        return [event.body_as_str() for event in self.take(count)]

    def close(self):
        self._consumer.close()
        self._end()
