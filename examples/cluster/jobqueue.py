"""Run one ha-fit on Dask workers that SLURM starts: python jobqueue.py WORKERS [ha-fit's arguments]

It needs `pip install dask-jobqueue cryptography`. The queue, time limit and network interface come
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
with SLURMCluster(
    cores=1,
    memory="4GB",
    security=keys,
    protocol="tls://",
    shared_temp_directory=".",
    scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
) as cluster:
    cluster.scale(jobs=int(workers))
    command = ["ha-fit", "--scheduler", cluster.scheduler_address, *arguments]
    status = subprocess.call(command, env=os.environ | credentials)
sys.exit(status)
