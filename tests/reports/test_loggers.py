import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support import assert_same_weights, mlp
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import nnspec
from nnspec.training.events import Noted

LAYERS = [
    {"conv2d": {"out_channels": 4, "kernel_size": 3}},
    "batch_norm",
    "flatten",
    {"dropout": 0.3},
    {"linear": 10},
]
SPEC = mlp("digits", {"augment": ["horizontal_flip"], "limit": 200}, LAYERS, epochs=3)


def test_tensorboard_reads_a_resumed_run_back_and_logging_changes_no_weight():
    run = nnspec.resume(nnspec.run(SPEC, {"train.log": ["tensorboard"], "train.epochs": 2}), epochs=3)
    events = EventAccumulator(str(run.path / "tensorboard")).Reload()
    for tag, column in (("loss/train", "train_loss"), ("accuracy/validation", "val_accuracy"), ("lr", "lr")):
        assert [(each.step, each.value) for each in events.Scalars(tag)] == [
            (row["epoch"], pytest.approx(row[column])) for row in run.history
        ]
    assert sorted(events.Tags()["images"]) == ["feature_maps/conv2d_1", "inputs/input"]
    assert [(each.op, *each.input) for each in events.Graph().node][:2] == [("input",), ("conv2d", "input")]
    assert_same_weights(run, nnspec.run(SPEC))


def test_visdom_gets_lines_and_images():
    windows = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            windows[self.path, body["eid"], body["win"]] = body["data"]
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        run = nnspec.run(SPEC, {"train.log": [{"visdom": f"http://127.0.0.1:{server.server_port}"}]}, out="a")
        server.shutdown()
    assert windows["/events", "a", "loss"][1]["y"] == [row["val_loss"] for row in run.history]
    assert windows["/events", "a", "inputs/input"][0]["content"]["src"].startswith("data:image/png")


def test_loggers_that_fail_stop_nothing(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto", None)
    events = []
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        log = ["tensorboard", {"visdom": f"http://127.0.0.1:{closed.getsockname()[1]}"}]
        run = nnspec.run(SPEC, {"train.log": log}, watch=events.append)
    first, second = (each.text for each in events if isinstance(each, Noted))
    assert (run.record["status"], "nnspec[tensorboard]" in first, "without visdom" in second) == (
        "finished",
        True,
        True,
    )
