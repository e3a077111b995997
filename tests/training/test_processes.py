"""Several processes end with one process's weights and figures."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import COMMAND, assert_same_weights, mlp, process, write

import nnspec

# 129 training rows leave one process with nothing of the last batch; 5 validation rows do not halve.
SPEC = mlp(
    "digits",
    {
        "split": {"validation": 0.003, "test": 0.01},
        "limit": 129,
        "augment": [{"random_crop": {"padding": 1}}],
    },
    batch_size=16,
    accumulate=2,
    epochs=3,
    metrics=["f1", "auroc"],
    loss={"cross_entropy": {"weight": list(range(1, 11))}},
    clip_grad_norm=0.5,
    ema=0.5,
)


def assert_like_one_process(path):
    alone, together = nnspec.run(SPEC), nnspec.open_run(path)
    assert (together.record["decisions"]["processes"], together.metrics["validation"]["rows"]) == (2, 5)
    assert_same_weights(together, alone, rtol=1e-4, atol=1e-6)
    for part, figures in alone.metrics.items():
        assert together.metrics[part] == pytest.approx(figures, rel=1e-4)


def test_two_processes_also_across_a_resume():
    assert_like_one_process(
        nnspec.resume(nnspec.run(SPEC, {"train.devices": 2, "train.epochs": 1}), epochs=3).path
    )


def test_two_torchrun_nodes():
    write("spec.yaml", json.dumps(SPEC))
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    nodes = [
        subprocess.Popen(
            [*launch, f"--node-rank={rank}", "-m", "nnspec", "run", "spec.yaml", "--json"],
            stdout=subprocess.PIPE,
            env=environment,
        )
        for rank in (0, 1)
    ]
    outputs = [node.communicate(timeout=200)[0] for node in nodes]
    assert ([node.returncode for node in nodes], outputs[1], len(list(Path("runs").iterdir()))) == (
        [0, 0],
        b"",
        1,
    )
    assert_like_one_process(json.loads(outputs[0])["run"])


@pytest.mark.skipif(sys.platform != "linux", reason="finding a child process needs /proc")
def test_one_that_dies_ends_all():
    write("spec.yaml", json.dumps(SPEC))
    command = [*COMMAND, "run", "spec.yaml", "--devices", "2", "--out", "run", "--set", "train.epochs=100000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as leader:
        while "epoch " not in leader.stderr.readline() and leader.poll() is None:
            time.sleep(0.001)
        children = [
            path.parent.name for path in Path("/proc").glob("[0-9]*/stat") if parent_of(path) == leader.pid
        ]
        os.kill(int(children[0]), signal.SIGKILL)
        assert "another process of this run has stopped" in leader.communicate(timeout=60)[1]
    assert leader.returncode == 1
    assert process("resume", "run", "--epochs", len(nnspec.open_run("run").history) + 1).returncode == 0


def parent_of(stat):
    try:
        return int(stat.read_text().rpartition(")")[2].split()[1])
    except OSError:  # it has ended since it was listed
        return None
