"""A real Ray cluster on loopback: a head with no cores, a CPU node and two nodes that claim a GPU."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from huggingface_hub.constants import HF_HOME

from personrec_services.kafka.broker import free_ports


@contextmanager
def ray_cluster():
    """Yields its address, its dashboard's URL, the environment for clients, and its process."""
    with tempfile.TemporaryDirectory(prefix="rc", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        dashboard_port, agent_port, closed_port = free_ports(3)
        env = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "HF_HOME": HF_HOME,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{closed_port}",
        }
        command = [sys.executable, __file__, str(dashboard_port), str(agent_port)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env={**os.environ, **env}, **pipes) as process:
            try:
                yield (
                    process.stdout.readline().strip(),
                    f"http://127.0.0.1:{dashboard_port}",
                    env,
                    psutil.Process(process.pid),
                )
            finally:
                for child in psutil.Process(process.pid).children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
                process.kill()


if __name__ == "__main__":
    from ray.cluster_utils import Cluster

    cluster = Cluster(enable_token_auth=True)
    # Jobs go through the head's agent, whose usual port another test's Ray may hold.
    dashboard_port, agent_port = map(int, sys.argv[1:])
    cluster.add_node(
        num_cpus=0,
        include_dashboard=True,
        dashboard_port=dashboard_port,
        dashboard_agent_listen_port=agent_port,
    )
    for gpus in (0, 1, 1):
        cluster.add_node(num_cpus=1, num_gpus=gpus)
    print(cluster.address, flush=True)
    sys.stdin.read()
