"""The real binary is killed under a running orchestration."""

import os
import socket
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import grpc
from durabletask.client import TaskHubGrpcClient
from durabletask.grpc_options import GrpcWorkerResiliencyOptions
from durabletask.worker import TaskHubGrpcWorker


def binary(folder):
    if "INTEROP_BINARY" in os.environ:
        return os.environ["INTEROP_BINARY"]
    subprocess.run(["go", "build", "-o", folder, "./cmd/peeklock"], cwd=Path(__file__).parents[3], check=True)
    return folder / "peeklock"


def test_no_recorded_activity_is_repeated_after_a_kill(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [binary(tmp_path), "serve", "--listen", address, "--data", tmp_path / "data"]
    calls, midway, killed = Counter(), threading.Event(), threading.Event()

    def pay(_, step):
        calls[step] += 1
        if step == 5:
            midway.set()
            killed.wait()
        return step

    def chain(ctx, _):
        total = 0
        for step in range(10):
            total += yield ctx.call_activity(pay, input=step)
        return total

    with ExitStack() as stack:

        def serve():
            server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
            stack.callback(server.kill)
            while server.poll() is None:
                with suppress(grpc.RpcError), TaskHubGrpcClient(host_address=address) as client:
                    client.get_orchestration_state("none")
                    return server
                time.sleep(0.05)
            raise AssertionError(f"the server exited with {server.returncode}")

        first = serve()
        quickly = GrpcWorkerResiliencyOptions(reconnect_backoff_base_seconds=0.1, reconnect_backoff_cap_seconds=0.2)
        worker = stack.enter_context(TaskHubGrpcWorker(host_address=address, resiliency_options=quickly))
        stack.callback(killed.set)
        worker.add_orchestrator(chain)
        worker.add_activity(pay)
        worker.start()
        with TaskHubGrpcClient(host_address=address) as client:
            instance = client.schedule_new_orchestration(chain)
        assert midway.wait(60)
        first.kill()
        first.wait()
        killed.set()
        serve()
        with TaskHubGrpcClient(host_address=address) as client:
            assert client.wait_for_orchestration_completion(instance).get_output() == 45

    assert calls == {**dict.fromkeys(range(10), 1), 5: 2}  # only the call that was under way
