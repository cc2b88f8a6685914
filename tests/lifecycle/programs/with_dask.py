"""Runs a task on each worker. Its first argument is its exit code."""

import json
import os
import sys

from distributed import Client

with Client() as client:
    assert client.scheduler.address.startswith("tls://")
    tasks = [client.submit(lambda: os.environ["NODE_RANK"], workers=[each], pure=False) for each in client.nthreads()]
    nodes = client.gather(tasks)
with open(os.environ["TRAINSTACK_OUTPUT"] + "/runs.jsonl", "a") as runs:
    print(json.dumps({"nodes": sorted(nodes), "arguments": sys.argv[2:]}), file=runs)
sys.exit(int(sys.argv[1]))
