"""Event Hubs' processors, with their checkpoints in Azurite."""

import base64
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import azure.eventhub
import pytest
from azure.eventhub.extensions.checkpointstoreblob import BlobCheckpointStore
from azure.storage.blob import ContainerClient
from hubs import PARTITIONS, Hub, create_hub
from steps import eventually

AZURITE = Path(__file__).parents[2] / "javascript/node_modules/azurite/dist/src/blob/main.js"
ACCOUNT = "devstoreaccount1"
BALANCING = {"load_balancing_interval": 0.2, "partition_ownership_expiration_interval": 5}


@pytest.fixture
def storage(tmp_path):
    """The connection string of an empty account, in memory and on a free port of loopback."""
    node = shutil.which("node")
    if not (node and AZURITE.exists()):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("it needs: interop/javascript/run install")
    key = base64.b64encode(os.urandom(32)).decode()
    flags = ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    command = [node, AZURITE, "--blobHost", "127.0.0.1", "--blobPort", "0", *flags]
    env = {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{key}"}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as azurite:
        try:
            url = next(found[1] for line in azurite.stdout if (found := re.search(r"listens on (http:\S+)", line)))
            yield f"DefaultEndpointsProtocol=http;AccountName={ACCOUNT};AccountKey={key};BlobEndpoint={url}/{ACCOUNT};"
        finally:
            azurite.kill()  # a gentler end waits for clients' idle connections


@pytest.fixture
def container(storage):
    with ContainerClient.from_connection_string(storage, "checkpoints") as container:
        container.create_container()
        yield container


@pytest.fixture
def hub(host, container):
    """It ends before Azurite does. Only the sync SDK has its store in this package."""
    with ExitStack() as stack:
        yield Hub(host, create_hub(host), stack, azure.eventhub)


def test_two_processors_share_the_partitions_and_resume_from_checkpoints(hub, storage, container):
    sent, processors = [], []

    def start_processor():
        client = BALANCING | {"checkpoint_store": BlobCheckpointStore.from_connection_string(storage, "checkpoints")}
        processors.append(hub.read("billing", client, partition_id=None, checkpoints=True))
        return processors[-1]

    def handled(processor):
        return [event.body_as_str() for event in processor.events]

    def send_round():
        for partition in PARTITIONS:
            sent.append(str(len(sent)))
            hub.send(sent[-1], partition_id=partition)
        return set(sent[-len(PARTITIONS) :])

    def shares_of_a_round():
        """Keeps events flowing while partitions change hands, and misses none."""
        bodies = send_round()
        eventually(lambda: bodies <= {body for p in processors for body in handled(p)})
        return [len(bodies.intersection(handled(p))) for p in processors]

    def checkpoints():
        blobs = container.list_blobs(include="metadata")
        return [int(blob.metadata["sequencenumber"]) for blob in blobs if "/checkpoint/" in blob.name]

    first = start_processor()
    assert shares_of_a_round() == [4]
    second = start_processor()
    eventually(lambda: shares_of_a_round() == [2, 2])
    first.close()
    assert shares_of_a_round() == [0, 4]
    eventually(lambda: checkpoints() == [len(sent) // 4 - 1] * 4)
    second.close()

    unread = send_round() | send_round()
    third = start_processor()
    eventually(lambda: unread <= set(handled(third)))
    assert sorted(handled(third)) == sorted(unread)
    assert [error for p in processors for error in p.errors if "amqp:link:stolen" not in str(error)] == []
