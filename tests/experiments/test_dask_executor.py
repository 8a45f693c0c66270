import socket
import subprocess

from distributed import Client, LocalCluster

from fecli.experiments import dask_executor
from tests.experiments.helpers import LONG_SWEEP_COMMAND, start_command
from tests.helpers import COMMAND


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_cluster_matches_local_results_after_worker_is_killed(fecli, tmp_path):
    port, dask_command = find_free_port(), [COMMAND[0], "-m", "dask"]
    address, loopback_flags = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    worker_arguments = ["worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", str(tmp_path)]
    servers = [
        subprocess.Popen([*dask_command, *role, *loopback_flags], stderr=subprocess.DEVNULL)
        for role in (["scheduler", "--port", str(port)], worker_arguments, worker_arguments)
    ]
    try:
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        process = start_command(f"{LONG_SWEEP_COMMAND} --cluster {address}", tmp_path)
        servers[1].kill()
        summary, errors = process.communicate(timeout=120)
    finally:
        for server in servers:
            server.kill()
            server.wait()
    assert (process.returncode, errors) == (0, "")
    assert summary == fecli(LONG_SWEEP_COMMAND.replace("trials.csv", "local.csv")).out
    assert (tmp_path / "trials.csv").read_bytes() == (tmp_path / "local.csv").read_bytes()


def test_unreachable_scheduler_raises_error(fecli):
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))  # Bound but not listening, so connections are refused.
        address = f"127.0.0.1:{reserved_socket.getsockname()[1]}"
        assert f"Cannot reach a Dask scheduler at {address}" in fecli("evaluate glass --cluster", address, code=1).err


def test_loss_of_all_workers_gives_one_line_error(fecli, monkeypatch):
    monkeypatch.setattr(dask_executor, "_NO_WORKERS_TIMEOUT_SECONDS", 1)
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        submit_tasks = dask_executor._submit_tasks

        def remove_workers_and_submit(client, *arguments):
            client.retire_workers(list(client.nthreads()), close_workers=True)
            return submit_tasks(client, *arguments)

        monkeypatch.setattr(dask_executor, "_submit_tasks", remove_workers_and_submit)
        last_line = fecli("evaluate glass --cluster", cluster.scheduler_address, code=1).err.splitlines()[-1]
    assert last_line.startswith("error: The cluster at")
    assert "lost all its workers" in last_line
