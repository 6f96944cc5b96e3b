"""Sweeps on real processes: killed, and on a Dask cluster."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from sim.formats.sweep_file import SweepFile
from sim.search import workers

GRID = "sweep --vary s1=512,768,1024,1280,1536 qk_preload=1,2,3,4,5,6,7 cons_sync_period=1,4"


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGKILL")
def test_a_killed_sweep_leaves_no_worker_and_resumes_to_a_plain_run(command, pytestconfig):
    rows = Path("killed.csv").resolve()
    line = [sys.executable, "-m", "explorer", *GRID.split(), "-o", rows]
    with subprocess.Popen(line, cwd=pytestconfig.rootpath, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None and not (rows.exists() and rows.read_text().count("\n") > 20):
            time.sleep(0.005)
        run.kill()
        run.communicate(timeout=60)  # workers inherit the pipe, so it closes only when the last has gone
    kept = rows.read_text().splitlines()[:-1]
    assert 20 <= len(kept) < 70

    assert "resuming" in command(f"{GRID} -o killed.csv").err
    assert set(kept) < set(rows.read_text().splitlines())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workers, "local_cores", lambda: 1)
        command(f"{GRID} -o plain.csv")
    assert rows.read_bytes() == Path("plain.csv").read_bytes()


def test_dask_gives_the_rows_of_a_plain_run(command, monkeypatch):
    distributed = pytest.importorskip("distributed")
    small = "sweep --vary qk_preload=1,4,12 s1=512,4096 --json"
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    own = "sweep --kernel mine.py --vary slots=1,2 tile_rows=16,48 --json"
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, processes=True, **options) as cluster:
        on_dask = command(f"{small} -o dask.csv --scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks >= 6
        with monkeypatch.context() as patch:  # the worker stays in the first folder, and so lacks the file
            Path("elsewhere").mkdir()
            patch.chdir("elsewhere")
            command("new mine.py")
            assert command(f"{own} --scheduler", cluster.scheduler_address).records == command(own).records != []
    assert on_dask.status == 0
    assert on_dask.records == command(f"{small} -o plain.csv").records
    assert Path("dask.csv").read_bytes() == Path("plain.csv").read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGKILL")
def test_a_sweep_ends_when_its_last_worker_has_died(command, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "WORKER_SECONDS", 0.5)
    monkeypatch.setattr(workers, "POLL_SECONDS", 0.1)
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=True, **options) as cluster:
        (nanny,), add = cluster.workers.values(), SweepFile.add

        def add_and_kill(*row):
            add(*row)
            if nanny.status == distributed.Status.running:
                nanny.status = distributed.Status.closing_gracefully  # so that it starts no other
                os.kill(nanny.pid, signal.SIGKILL)

        monkeypatch.setattr(SweepFile, "add", add_and_kill)
        status, _, err = command(f"{GRID} -o rows.csv --scheduler", cluster.scheduler_address)
    assert status == 2
    assert "has no worker left" in err
    assert "the last worker of the Dask cluster" in err.splitlines()[-1]
    assert 1 <= len(Path("rows.csv").read_text().splitlines()[1:]) < 70


def test_an_unreachable_scheduler_is_a_message(refusal, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:  # ours, and never listening
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        assert f"cannot reach a Dask scheduler at '{address}'" in refusal("sweep --vary s0=128 --scheduler", address)


def test_a_malformed_address_is_a_message(refusal):
    pytest.importorskip("distributed")
    assert "missing port number" in refusal("sweep --vary s0=128 --scheduler 127.0.0.1")
