"""Flower's round trips. It runs in Flower's environment: RESULT CLIENTS ROUNDS WORKERS."""

import json
import os
import socket
import sys
import time
from pathlib import Path
from unittest import mock

PAYLOAD = 200


def main(result: Path, clients: int, rounds: int, workers: int) -> None:
    import ray
    from flwr.app import ConfigRecord, Context, Message, RecordDict
    from flwr.clientapp import ClientApp
    from flwr.serverapp import Grid, ServerApp
    from flwr.simulation import run_simulation

    client, server = ClientApp(), ServerApp()

    @client.query()
    def echo(message: Message, context: Context) -> Message:
        return Message(message.content, reply_to=message)

    @server.main()
    def serve(grid: Grid, context: Context) -> None:
        while len(nodes := list(grid.get_node_ids())) < clients:
            time.sleep(0.05)

        def ask() -> float:
            sent = [RecordDict({"echo": ConfigRecord({"data": os.urandom(PAYLOAD)})}) for _ in nodes]
            messages = [Message(content, node, "query") for content, node in zip(sent, nodes, strict=True)]
            replies = list(grid.send_and_receive(messages))
            assert [len(reply.content["echo"]["data"]) for reply in replies] == [PAYLOAD] * len(nodes)
            return time.time()

        ends = [ask() for _ in range(rounds)]
        result.write_text(json.dumps({"ends": ends, "payload": PAYLOAD}))

    start = {"address": "local", "num_cpus": workers, "num_gpus": 0, "resources": {"TPU": 0}}
    config = {"init_args": start, "client_resources": {"num_cpus": 1, "num_gpus": 0}}
    # Even without a dashboard, its process starts, and asks cloud metadata addresses.
    with mock.patch.object(ray._private.node.Node, "start_api_server", lambda *_, **__: None):
        run_simulation(server, client, clients, backend_config=config)


if __name__ == "__main__":
    alone = [name for _, name in socket.if_nameindex()] == ["lo"]
    if not alone or os.environ.get("FLWR_TELEMETRY_ENABLED") != "0":
        sys.exit("Run this through `python -m benchmarks`, which keeps Flower and Ray from calling home.")
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
