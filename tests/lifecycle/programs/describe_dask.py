"""Connects in each usual way, writes what it finds to `report.json`, and keeps the cluster up until `done` exists."""

import json
import os
import time
from pathlib import Path

from distributed import Client, LocalCluster, Security

address = os.environ["DASK_SCHEDULER_ADDRESS"]
sums = []
for how in (
    {"address": address},
    {"address": address.partition("://")[2]},
    {"scheduler_file": os.environ["SCHEDULER_FILE"]},
):
    with Client(**how) as client:
        sums.append(client.submit(sum, [1, 2]).result())
with LocalCluster(n_workers=0, dashboard_address="127.0.0.1:0") as cluster, Client(cluster):
    pass
try:
    Client(address.replace("tls", "tcp"), security=Security(False, tls_ca_file=None), timeout=1)
    plain_client = "served"
except OSError:
    plain_client = "refused"

with Client() as client:
    nannies = client.run(lambda dask_worker: dask_worker.nanny)
    web = client.run(lambda dask_worker: dask_worker.http_server.port)
    report = {
        "sums": sums,
        "plain_client": plain_client,
        "servers": [address, *nannies, *nannies.values()],
        "web_ports": [client.scheduler_info()["services"]["dashboard"], *web.values()],
        "key": client.security.tls_client_key,
        "profiles": os.environ["PROFILESDIR"],
    }
Path("draft").write_text(json.dumps(report))
os.rename("draft", "report.json")
while not os.path.exists("done"):
    time.sleep(0.05)
