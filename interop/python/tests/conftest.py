import os
from contextlib import ExitStack, closing
from types import SimpleNamespace

import azure.servicebus
import azure.servicebus.aio
import pytest
from steps import LOCK

from blocking import Blocking, running_loop
from host import Host


@pytest.fixture(scope="session")
def host():
    """Each worker has a host of its own, so a test may move its clock or stop it."""
    with closing(Host(os.environ["PEEKLOCK_HOST"])) as host:
        yield host


@pytest.fixture(params=["sync", "async"])
def sdk(request):
    """The SDK's two constructors, in each of its flavours."""
    if request.param == "sync":
        yield constructors(azure.servicebus)
    else:
        with running_loop() as loop:
            yield Blocking(constructors(azure.servicebus.aio), loop)


def constructors(package):
    return SimpleNamespace(client=package.ServiceBusClient.from_connection_string, renewer=package.AutoLockRenewer)


class Keeper:
    """A client holds its senders and receivers weakly, and would not close those that a test has let go."""

    def __init__(self, client):
        self._client = client
        self._kept = []

    def __getattr__(self, name):
        def call(*args, **kwargs):
            self._kept.append(getattr(self._client, name)(*args, **kwargs))
            return self._kept[-1]

        return call


@pytest.fixture
def connect(host, sdk):
    """Makes clients that never retry unless asked, and closes them with their senders and receivers."""
    with ExitStack() as clients:

        def connect(connection_string=host.connection_string, **options):
            options.setdefault("retry_total", 0)
            return clients.enter_context(closing(Keeper(sdk.client(connection_string, **options))))

        yield connect


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def queue(host):
    return host.queue(LockDuration=LOCK)


@pytest.fixture
def session_queue(host):
    return host.queue(LockDuration=LOCK, RequiresSession=True)
