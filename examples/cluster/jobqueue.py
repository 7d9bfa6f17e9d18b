"""Run one ha-fit on Dask workers that SLURM starts: python jobqueue.py WORKERS [ha-fit's arguments]

It needs `pip install dask-jobqueue cryptography`. The queue and network interface come
from ~/.config/dask/jobqueue.yaml. Only a holder of this run's TLS key can connect to its ports.
"""

import os
import subprocess
import sys

from dask_jobqueue import SLURMCluster
from distributed import Security

workers, *arguments = sys.argv[1:]
keys = Security.temporary()
# Dask reads its settings from the environment, which other users cannot see.
credentials = {
    "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": keys.tls_ca_file,
    "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT": keys.tls_client_cert,
    "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY": keys.tls_client_key,
}
# A worker's replacement may wait in the queue, and ha-fit should wait for it.
patience = {"DASK_DISTRIBUTED__SCHEDULER__NO_WORKERS_TIMEOUT": "6h"}
retiring = ["--lifetime", "50m", "--lifetime-stagger", "5m"]
with SLURMCluster(
    cores=1,
    memory="4GB",
    security=keys,
    protocol="tls://",
    shared_temp_directory=".",
    scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    # Each worker retires before its job's time is up, and adapt queues another.
    walltime="01:00:00",
    worker_extra_args=[*retiring, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
) as cluster:
    cluster.adapt(minimum_jobs=int(workers), maximum_jobs=int(workers))
    command = ["ha-fit", "--scheduler", cluster.scheduler_address, *arguments]
    status = subprocess.call(command, env=os.environ | credentials | patience)
sys.exit(status)
