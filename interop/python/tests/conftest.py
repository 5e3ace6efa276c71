import os
from contextlib import ExitStack, closing
from types import SimpleNamespace

import azure.servicebus
import azure.servicebus.aio
import azure.servicebus.aio.management
import azure.servicebus.management
import pytest
from steps import LOCK

from blocking import Blocking, running_loop
from credential import AsyncCredential, Credential
from host import Host


@pytest.fixture(scope="session")
def host():
    """Each worker has a host of its own, so a test may move its clock or stop it."""
    with closing(Host(os.environ["INTEROP_HOST"])) as host:
        yield host


@pytest.fixture(params=["sync", "async"])
def sdk(request):
    """The SDK's constructors, in each of its flavours."""
    if request.param == "sync":
        yield constructors(azure.servicebus, Credential)
    else:
        with running_loop() as loop:
            yield Blocking(constructors(azure.servicebus.aio, AsyncCredential), loop)


def constructors(package, credential):
    admin = package.management.ServiceBusAdministrationClient
    return SimpleNamespace(
        client=package.ServiceBusClient.from_connection_string,
        token_client=lambda namespace, token, **options: package.ServiceBusClient(
            namespace, credential(token), **options
        ),
        admin=admin.from_connection_string,
        token_admin=lambda namespace, token, **options: admin(namespace, credential(token), **options),
        renewer=package.AutoLockRenewer,
    )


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
def manage(host, sdk):
    """Makes admin clients that never retry. They always use TLS, whatever the connection string says."""
    with ExitStack() as clients:

        def manage(connection_string=host.connection_string):
            return clients.enter_context(sdk.admin(connection_string, connection_verify=host.ca_file, retry_total=0))

        yield manage


@pytest.fixture
def admin(manage):
    return manage()


@pytest.fixture
def queue(host):
    return host.queue(LockDuration=LOCK)


@pytest.fixture
def session_queue(host):
    return host.queue(LockDuration=LOCK, RequiresSession=True)
