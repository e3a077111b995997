import itertools
import json
import os
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import optuna
import pytest
from support import COMMAND, SPECS, assert_same_weights, cli, mlp, problems, refusal, write

import nnspec
from nnspec.experiments import ledger
from nnspec.runs import planning
from nnspec.training.events import TrialEnded
from nnspec.training.scoring import Scorer

LR = {"train.optimizer.lr": {"min": 1e-4, "max": 1, "log": True}}


def swept(space, epochs=3, **sweep):
    layers = [{"linear": "$width"}, "tanh", {"dropout": "$drop"}, {"linear": "$outputs"}]
    return mlp("wine", layers=layers, epochs=epochs) | {
        "vars": {"width": 8, "drop": 0},
        "sweep": {"space": space, **sweep},
    }


def test_a_grid_tries_every_point_and_each_is_the_run_that_it_stands_for():
    space = {
        "vars.width": {"min": 2, "max": 6, "step": 4},
        "train.optimizer.lr": [0.001, 0.1],
        "train.optimizer": ["sgd", {"adam": {"eps": 0.1}}],
    }
    found = nnspec.sweep(spec := swept(space, method="grid", prune=False))
    assert [tuple(each.values.values()) for each in found.trials] == list(
        itertools.product([2, 6], *list(space.values())[1:])
    )
    for each in found.trials:
        run = nnspec.run(spec, dict(sorted(each.values.items())))
        assert each.value == min(row["val_loss"] for row in run.history)
    assert (
        found.best.value
        == min(each.value for each in found.trials)
        == found.run.metrics["validation"]["loss"]
    )
    assert_same_weights(nnspec.run(found.path / "best.yaml"), found.run)
    assert "Best settings" in (found.path / "report.html").read_text(encoding="utf-8")


def test_data_is_prepared_once_and_only_the_winner_is_tested(monkeypatch):
    seen, prepare, figures = Counter(), planning.prepare, Scorer.figures
    monkeypatch.setattr(planning, "prepare", lambda *given: seen.update(["prepared"]) or prepare(*given))
    monkeypatch.setattr(
        Scorer, "figures", lambda self, part, *rest: seen.update([len(part)]) or figures(self, part, *rest)
    )
    found = nnspec.sweep(
        swept(LR, trials=5),
        {"data.split.test": 0.25, "train.track_test": False, "train.monitor": "val_accuracy"},
    )
    assert (seen["prepared"], seen[found.run.metrics["test"]["rows"]]) == (1, 1)
    assert found.best.value == max(each.value or 0 for each in found.trials)


def test_bad_trials_are_recorded_and_weak_ones_pruned():
    spec = swept({"vars.width": [4, -1], "train.optimizer.lr": [0.01, 1e30]}, method="grid")
    found = nnspec.sweep(spec, {"data.source": "diabetes", "train.optimizer": "sgd"})
    assert [each.status for each in found.trials] == ["finished", "diverged", "invalid", "invalid"]
    assert "`out_features` must be" in found.trials[2].cause
    found = nnspec.sweep(
        swept({"train.optimizer.lr": [0.03, 0.04, 0.05, 0.06, 0.07, 1e-6]}, epochs=9, method="grid")
    )
    assert (found.trials[-1].status, len(found.trials[-1].curve)) == ("pruned", 3)
    assert "`out_features` must be" in refusal(nnspec.sweep, swept({"vars.width": [-1, -2]}))


def test_ranges_are_whole_only_where_they_must_be_and_no_point_is_tried_twice():
    found = nnspec.sweep(
        swept({"vars.width": {"min": 1, "max": 9}, "vars.drop": {"min": 0, "max": 1}}, 1, trials=4)
    )
    assert {tuple(map(type, each.values.values())) for each in found.trials} == {(int, float)}
    found = nnspec.sweep(swept({"vars.width": [1, 2, 3, 4], "vars.drop": [0, 0.1, 0.2]}, 1, trials=50))
    assert len(found.trials) == len({str(each.values) for each in found.trials}) == 12


def test_tpe_learns_where_to_look():
    found = nnspec.sweep(
        swept({"train.optimizer.lr": {"min": 1e-8, "max": 0.1, "log": True}}, trials=26, prune=False)
    )
    early, late = (sum(each.value for each in part) / 10 for part in (found.trials[:10], found.trials[-10:]))
    assert late < 0.6 * early


@pytest.mark.parametrize(
    ("space", "words"),
    [
        ("train.optimzer.lr: [1]", "did you mean `optimizer`"),
        ("vars.widht: [1]", "no variable"),
        ("train.epochs: {min: 3, max: 1}", "below `max`"),
        ("train.epochs: 3", "must be"),
        ("data.split.seed: [1, 2]", "same rows"),
        ("train.loss.label_smoothing: [0, 0.1]", "cannot compare"),
    ],
)
def test_check_finds_mistakes_in_a_space(space, words):
    (found,) = problems(
        f"data: {{source: iris}}\nmodel: {{layers: [linear: 3]}}\nsweep:\n  space:\n    {space}\n"
    )
    assert found.span.line == 5 and words in f"{found.message} {found.help}"


def test_a_stopped_sweep_goes_on_and_a_finished_one_extends():
    def stop(event):
        if isinstance(event, TrialEnded) and event.done == 2:
            raise KeyboardInterrupt

    spec = swept(LR, trials=4, method="random", prune=False)
    with pytest.raises(KeyboardInterrupt):
        nnspec.sweep(spec, watch=stop)
    events = []
    found = nnspec.sweep(spec, {"sweep.trials": 5}, watch=events.append)
    assert [each.trial.number for each in events if isinstance(each, TrialEnded)] == [2, 3, 4]
    assert [(each.values, each.value) for each in found.trials[:4]] == [
        (each.values, each.value) for each in nnspec.sweep(spec, out="whole").trials
    ]
    assert "another spec" in refusal(nnspec.sweep, spec, {"train.epochs": 2}, out="whole")
    assert nnspec.sweep(spec, {"sweep.space.train.optimizer.lr.max": 0.5}).path != found.path


def running(storage, name):
    study = optuna.load_study(study_name=name, storage=storage)
    return study, [
        each for each in study.trials if each.state == optuna.trial.TrialState.RUNNING and each.params
    ]


@pytest.mark.parametrize("url", [None, "sqlite:///study.db"])
def test_two_workers_lose_and_repeat_no_trial_across_a_kill(url):
    write("spec.yaml", json.dumps(swept(LR, epochs=40, trials=999, method="random", prune=False)))
    command = [
        *COMMAND,
        "sweep",
        "spec.yaml",
        "--out",
        "shared",
        "--jobs",
        "2",
        "--json",
        *(["--storage", url] if url else []),
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as first:
        assert "sweeping 999 trials" in first.stderr.readline()
        storage, name = (
            optuna.storages.RDBStorage(url) if url else ledger.open_storage(Path("shared"), None),
            json.loads(Path("shared/sweep.json").read_text())["study"],
        )
        deadline = time.monotonic() + 120
        while len(running(storage, name)[1]) < 2 and first.poll() is None and time.monotonic() < deadline:
            time.sleep(0.01)
        os.killpg(first.pid, signal.SIGKILL)
    killed = running(storage, name)[1]
    count = 6 + max(each.user_attrs["slot"] for each in running(storage, name)[0].trials)
    found = json.loads(
        subprocess.run([*command, "--set", f"sweep.trials={count}"], capture_output=True, check=True).stdout
    )
    study, left = running(storage, name)
    done = {
        each.user_attrs["slot"]: each
        for each in study.trials
        if each.state == optuna.trial.TrialState.COMPLETE
    }
    assert sum(each.value is not None for each in study.trials) == len(done) == count and not left
    assert all(done[each.user_attrs["slot"]].params == each.params for each in killed)
    assert len({each.user_attrs["worker"] for each in study.trials}) >= 3
    assert [each["number"] for each in found["trials"]] == list(range(count))
    assert len({str(each["values"]) for each in found["trials"]}) == count
    if url:
        storage.engine.dispose()


def test_a_silent_worker_on_another_machine_is_replaced(monkeypatch):
    monkeypatch.setattr(ledger, "BEAT_SECONDS", 0.05)
    study = optuna.create_study(storage=(storage := optuna.storages.InMemoryStorage()))
    for name in "ab":
        Path(name).mkdir()
    here, there = (ledger.Ledger(storage, study, Path(name), 1) for name in "ab")
    trial, _ = there.claim()
    value = trial.suggest_float("x", 0, 1)
    with there.beating(trial):
        assert here.claim() is None
        time.sleep(0.5)
        assert here.claim() is None
    while not (claimed := here.claim()):
        time.sleep(0.05)
    there.close(trial.number, outcome={"status": "finished", "value": 1.0})
    assert (claimed[1], here.finished()) == ({"x": value}, {})


def test_the_shipped_sweep():
    result = cli("sweep", SPECS / "tabular_sweep.yaml", "--set", "sweep.trials=6", "--json")
    assert json.loads(result.stdout)["best"]["test"]["accuracy"] > 0.9
    assert "no `sweep`" in cli("sweep", SPECS / "tabular.yaml").stderr
    assert (
        "secret"
        not in cli("sweep", SPECS / "tabular_sweep.yaml", "--storage", "nosuch://me:secret@/db").stderr
    )


@pytest.mark.parametrize(
    ("path", "values"),
    [
        ("data.split.seed", [0, 1]),
        ("data.source", ["wine", "iris"]),
        ("train.loss", ["cross_entropy", "mse"]),
    ],
)
def test_a_variable_cannot_make_trials_incomparable(path, values):
    spec = swept({"vars.any": values}, method="grid") | {"set": {path: "$any"}}
    spec["vars"]["any"] = values[0]
    assert [each.status for each in nnspec.sweep(spec).trials] == ["finished", "invalid"]


def test_a_window_can_be_swept():
    write("days.csv", "value\n" + "".join(f"{day % 7 / 3:.2f}\n" for day in range(200)))
    spec = mlp({"series": {"path": "days.csv", "target": 0, "window": 5}})
    found = nnspec.sweep(spec | {"sweep": {"space": {"data.source.window": [3, 8, 3]}}})
    assert [each.status for each in found.trials] == ["finished", "finished"]


def test_a_long_trial_gets_a_third_of_its_own_epochs():
    space = {"train.optimizer.lr": [0.1, 0.09, 0.08, 0.07, 0.06, 1e-6], "train.epochs": [12]}
    last = nnspec.sweep(swept(space, epochs=1, method="grid")).trials[-1]
    assert (last.status, len(last.curve)) == ("pruned", 4)


@pytest.mark.parametrize("step", [{}, {"step": 1e-5}])
def test_values_stay_in_a_narrow_range(step):
    space = {"vars.drop": {"min": 0.99996, "max": 0.99999, **step}}
    values = {each.values["vars.drop"] for each in nnspec.sweep(swept(space, 1, trials=4)).trials}
    assert len(values) == 4 and min(values) >= 0.99996 and max(values) <= 0.99999


def test_a_trial_whose_worker_died_between_its_last_two_writes_is_complete():
    study = optuna.create_study(storage=(storage := optuna.storages.InMemoryStorage()))
    dead, later = (ledger.Ledger(storage, study, Path(), 1) for _ in range(2))
    dead.claim()[0].set_user_attr("outcome", {"status": "finished", "value": 2.0})
    with later.alive():
        assert later.claim() is None
    assert study.best_value == 2
