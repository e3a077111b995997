import contextlib
import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import COMMAND, SHARED, SPECS, cli, codes, mlp, needs_shared, process, write

import nnspec


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["--version"], ["check", *sorted(SPECS.glob("*.yaml"))], ["schema"], ["new", "vit"]],
    ids=lambda each: each[0],
)
def test_the_front_end_imports_nothing_heavy(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "nnspec", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    assert not {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()} & {
        "torch",
        "numpy",
        "rich",
        "duckdb",
    }


def test_run_prints_one_json_value_and_stores_no_pickle():
    result = cli(
        "run",
        write("flowers.yaml", json.dumps(mlp(data={"split": {"test": 0}}))),
        "--json",
        "--set",
        "train.epochs=3",
        "--device",
        "cpu",
    )
    found = json.loads(result.stdout)
    assert list(found) == ["run", "parameters", "epochs", "train", "validation", "test"]
    assert (found["run"], found["epochs"], found["test"], list(found["validation"])) == (
        "runs/flowers-001",
        3,
        None,
        ["rows", "loss", "accuracy"],
    )
    assert "epoch 3/3" in result.stderr and "\x1b" not in result.stderr
    assert sorted(path.name for path in Path(found["run"]).glob("[!.]*")) == [
        "checkpoint.safetensors",
        "evidence.json",
        "history.csv",
        "model.safetensors",
        "preprocessing.json",
        "report.html",
        "run.json",
        "spec.yaml",
    ]
    assert (
        Path(found["run"], "history.csv")
        .read_text()
        .startswith("epoch,lr,train_loss,val_loss,train_accuracy,val_accuracy,train_seconds\n")
    )
    assert json.loads(cli("eval", found["run"], "--json").stdout) == found["validation"]


def test_a_terminal_gets_a_bar_with_the_time_left():
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "run", write("spec.yaml", json.dumps(mlp(epochs=30)))],
        stderr=theirs,
        stdout=theirs,
        env=os.environ | {"TERM": "xterm"},
    ):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:  # noqa: PTH123
            while piece := terminal.read(65536):
                shown += piece
    assert "━" in shown.decode() and " left" in shown.decode()
    assert re.search("val_loss .*█.*▁", shown.decode())  # a live curve that falls


def test_check_reports_every_file_as_json():
    result = cli(
        "check", SPECS / "vit.yaml", write("bad.yaml", "model:\n  layers: [rleu]\n"), "absent.yaml", "--json"
    )
    first, second = json.loads(result.stdout)
    assert result.exit_code == 2 and second["code"] == "unreadable-file"
    assert {key: first[key] for key in ("severity", "code", "file", "line", "column", "help")} == {
        "severity": "error",
        "code": "unknown-name",
        "file": "bad.yaml",
        "line": 2,
        "column": 12,
        "help": "did you mean `relu`?",
    }


def test_check_says_what_waits_and_data_finishes_it():
    write("rows.csv", "x,y\n" + "".join(f"{row % 7},{'abc'[row % 3]}\n" for row in range(30)))
    write(
        "spec.yaml", json.dumps(mlp({"table": {"path": "rows.csv", "target": "y"}}, layers=[{"linear": 2}]))
    )
    assert "wait for the data" in cli("check", "spec.yaml").stdout
    assert "needs [3]" in cli("check", "spec.yaml", "--data").stderr
    assert "3 classes" in cli("check", "spec.yaml", "--data", "--set", "model.layers.0.out_features=3").stdout


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", SPECS / "unet.yaml"],
        ["run", SPECS],
        ["run", SPECS / "forecast.yaml"],
        ["resume", "."],
        ["eval", "absent"],
        ["predict", "."],
        ["new", "nothing"],
        ["new", "--data", "absent.csv"],
        ["summary", SPECS / "vit.yaml", "--set", "x"],
    ],
    ids=lambda each: " ".join(Path(part).name for part in each),
)
def test_mistakes_in_a_call_exit_with_2_and_leave_nothing(arguments):
    result = cli(*arguments)
    assert (result.exit_code, result.stderr.startswith("error["), list(Path().iterdir())) == (2, True, [])


def test_new_lists_and_copies_and_never_overwrites():
    assert set(json.loads(cli("new", "--json").stdout)) == {path.stem for path in SPECS.glob("*.yaml")}
    assert [cli("new", "digits_cnn", "-o", "mine.yaml").exit_code for _ in range(2)] == [0, 2]
    assert (
        Path(Path("mine.yaml").read_text().partition("$schema=file://")[2].partition("\n")[0]).is_file()
        and codes(Path("mine.yaml")) == []
    )


def drafted(*arguments, **overrides):
    assert cli("new", *arguments, "-o", "spec.yaml").exit_code == 0
    assert nnspec.check("spec.yaml", data=True) == []
    return nnspec.run("spec.yaml", {f"train.{key}": value for key, value in overrides.items()})


def test_new_for_awkward_columns():
    header = 'customer id,"price: $net #1",note,shop,no\n'
    write(
        "my $data.csv",
        header
        + "".join(
            f"c{n},{n % 9}.5,it was {'good' if n % 2 else 'bad'} on day {n},s{n % 70},{n % 2}\n"
            for n in range(300)
        ),
    )
    assert drafted("--data", "my $data.csv", "--target", "no", epochs=5).metrics["test"]["accuracy"] == 1


@pytest.mark.parametrize("template", [[], ["digits_cnn"], ["autoencoder"]], ids=str)
def test_new_for_images(template):
    for number in range(40):
        Path("photos", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), number + 150 * (number % 2)).save(f"photos/{'ab'[number % 2]}/{number}.png")
    history = drafted(*template, "--data", "photos", epochs=12).history
    assert history[-1]["train_loss"] < history[0]["train_loss"]


def test_new_for_arrays():
    x = np.random.default_rng(0).normal(size=(300, 4))
    np.savez("data.npz", x=x, y=x @ [1, 2, 3, 4])
    assert drafted("--data", "data.npz").metrics["test"]["r2"] > 0.95


def test_a_text_model_continues_a_prompt():
    write("text.txt", "the cat sat. " * 600)
    run = drafted("--data", "text.txt", epochs=12)
    assert (
        cli("predict", run.path, "--prompt", "the cat s", "--length", 70, "--temperature", 0).stdout
        == ("the cat sat. " * 7)[:79] + "\n"
    )
    assert run.generate("é", length=5).startswith("é")
    assert "--prompt" in cli("predict", run.path).stderr


@needs_shared
@pytest.mark.parametrize(
    ("file", "target", "figure", "least"),
    [
        ("california_housing.csv", "median_house_value", "r2", 0.78),
        ("penguins.csv", "species", "accuracy", 0.95),
    ],
)
def test_drafts_train_well_on_real_tables(file, target, figure, least):
    assert drafted("--data", SHARED / file, "--target", target).metrics["test"][figure] >= least


@needs_shared
def test_text_lstm_on_real_messages():
    assert (
        nnspec.run(SPECS / "text_lstm.yaml", {"data.source.path": SHARED / "sms.tsv"}).metrics["test"][
            "accuracy"
        ]
        >= 0.97
    )


@needs_shared
def test_forecast_beats_repeating_yesterday():
    path = SHARED / "daily_min_temperatures.csv"
    test = nnspec.run(SPECS / "forecast.yaml", {"data.source.path": path}).metrics["test"]
    changes = np.diff(np.loadtxt(path, delimiter=",", skiprows=1, usecols=1))[-test["rows"] :]
    assert test["rmse"] < np.sqrt(np.mean(changes**2)) == pytest.approx(2.58, abs=0.01)


@pytest.mark.parametrize("arguments", [["summary", "gpt.yaml"], ["export", "init_tour.yaml", "-o", "a.onnx"]])
def test_a_command_that_loads_the_compiler_exits_quietly(arguments):
    done = process(arguments[0], SPECS / arguments[1], *arguments[2:])
    assert done.returncode == 0 and "leaked" not in done.stderr


def test_a_misspelt_activation_is_the_only_problem():
    assert codes(mlp(layers=[{"linear": 4, "activation": "rellu"}, {"linear": 3}])) == ["unknown-name"]
