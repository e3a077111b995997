"""Reports, as a real browser shows them."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support
from support import SPECS, cli, mlp, write

import nnspec
from nnspec.reports.charts import Series, chart
from nnspec.training.events import EpochEnded

HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=http://127.0.0.1:9/x>',
    "</svg></title>&amp;",
    "猫と犬",
    "=1+1",
]
RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def linear(**train):
    return {
        "model": {"layers": ["flatten", {"linear": "$outputs"}]},
        "train": {"epochs": 2, "device": "cpu", **train},
    }


def evidence(run):
    return json.loads((run.path / "evidence.json").read_text(encoding="utf-8"))["outputs"]["output"]


def hostile():
    rows = [json.dumps({"words": f"<b>{n % 7}</b> is {n % 5}", "y": HOSTILE[n % 5]}) for n in range(200)]
    write("rows.jsonl", "\n".join(rows))
    source = {"table": {"path": "rows.jsonl", "target": "y", "inputs": {"words": {"text": "words"}}}}
    spec = mlp(source, layers=[{"embedding_bag": 4}, {"linear": "$outputs"}])
    return nnspec.run(spec | {"name": HOSTILE[0], "description": HOSTILE[1]})


def many_classes():
    y = np.array([f"第{n}类" for n in range(1000)] * 10)
    return nnspec.run(linear(batch_size=512), data=(RANDOM.normal(size=(len(y), 4)), y))


def forecast():
    write("days.csv", "value\n" + "".join(f"{np.sin(day / 5):.3f}\n" for day in range(300)))
    return nnspec.run(
        linear()
        | {"data": {"source": {"series": {"path": "days.csv", "target": 0, "window": 8, "horizon": 2}}}}
    )


def text():
    write("book.txt", "the <cat> sat on the mat.\n" * 100)
    return nnspec.run(
        mlp({"text": {"path": "book.txt", "context": 8}}, layers=[{"embedding": 8}, {"linear": "$outputs"}])
    )


def two_outputs():
    write("rows.csv", "a,left,total\n" + "".join(f"{n / 7},{n % 2},{n * 1.5}\n" for n in range(80)))
    layers = [{"linear": "$outputs", "name": name, "from": "input"} for name in ("churn", "spend")]
    return nnspec.run(
        mlp({"table": {"path": "rows.csv", "target": {"churn": "left", "spend": "total"}}}, layers=layers)
    )


def pixels():
    x = RANDOM.random((40, 3, 6, 6), np.float32)
    spec = linear(loss="cross_entropy") | {
        "model": {"layers": [{"conv2d": {"out_channels": 2, "kernel_size": 1}}]}
    }
    return nnspec.run(spec, data=(x, (x[:, 0] > 0.5).astype(int)))


TASKS = {
    "images": (
        lambda: nnspec.run(mlp("digits")),
        ["Confusion matrix", "Worst mistakes", "kept: epoch", "learning rate"],
    ),
    "hostile": (hostile, HOSTILE[3:]),
    "many": (many_classes, ["All 1,000 classes", "第999类", "most confused"]),
    "line": (
        lambda: nnspec.run(SPECS / "linear_regression.yaml", {"train.epochs": 3}),
        ["the fitted line", "residuals"],
    ),
    "labels": (lambda: nnspec.run(linear(), data=(x := RANDOM.normal(size=(99, 3)), x > 0)), ["Each label"]),
    "forecast": (forecast, ["value 2: the latest forecasts"]),
    "pictures": (
        lambda: nnspec.run(SPECS / "autoencoder.yaml", {"train.epochs": 1}),
        ["their reconstructions"],
    ),
    "vectors": (lambda: nnspec.run(mlp("iris", {"task": "reconstruction"})), ["predicted against true"]),
    "text": (text, ["Sample text", "bold"]),
    "two": (two_outputs, ["test rows: churn", "test rows: spend"]),
    "pixels": (pixels, ["Confusion matrix"]),
}


@pytest.mark.parametrize("task", TASKS)
def test_each_task_opens_offline_on_a_phone_and_in_the_dark(task, browser):
    make, phrases = TASKS[task]
    path = (make().path / "report.html").absolute()
    assert path.stat().st_size < 400_000
    colours = set()
    for width, scheme in ((360, "dark"), (1280, "light")):
        tab, trouble = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme), []
        for event in ("console", "pageerror", "dialog", "requestfailed"):
            tab.on(event, lambda each, trouble=trouble: trouble.append(each))
        tab.on("request", lambda each, trouble=trouble: each.url == path.as_uri() or trouble.append(each.url))
        tab.goto(path.as_uri())
        shown = tab.evaluate("document.body.textContent")
        assert [each for each in phrases if each not in shown] == trouble == []
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        assert tab.evaluate("[...document.images].every(each => each.naturalWidth > 0)")
        assert tab.locator("script, img:not([src^='data:'])").count() == 0
        assert task != "hostile" or all(each in shown for each in HOSTILE)
        colours.add(tab.evaluate("getComputedStyle(document.body).backgroundColor"))
        tab.close()
    assert len(colours) == 2


def test_the_figures_are_scikit_learns():
    x = RANDOM.normal(size=(300, 5))
    y = (x[:, :3] + RANDOM.normal(size=(300, 3))).argmax(1)
    run = nnspec.run(linear() | {"data": {"split": {"validation": 0, "test": 0}}}, data=(x, y))
    chances, found = run.predict(x, probabilities=True), evidence(run)
    matrix = confusion_matrix(y, chances.argmax(1))
    assert found["confusion"] == [[i, j, count] for (i, j), count in np.ndenumerate(matrix) if count]
    assert [int(each["id"]) for each in found["mistakes"]] == [
        row for row in chances[range(300), y].argsort() if chances[row].argmax() != y[row]
    ][:12]
    page = (run.path / "report.html").read_text(encoding="utf-8")
    for figures in zip(*precision_recall_fscore_support(y, chances.argmax(1), average=None)[:3], strict=True):
        assert "".join(f'<td class="n">{each:.4f}</td>' for each in figures) in page


def test_amounts_are_in_their_own_units():
    x = RANDOM.normal(50, 10, size=(200, 1))
    run = nnspec.run(linear(), data=(x, 1000 + 3 * x[:, 0]))
    (value,), (_, feature) = evidence(run)["values"], evidence(run)["feature"]
    np.testing.assert_allclose(value["truth"], 1000 + 3 * np.array(feature), rtol=1e-5)
    np.testing.assert_allclose(value["guess"], run.predict(np.array(feature)[:, None]), rtol=1e-5)


def test_report_needs_only_the_folder():
    run = forecast()
    before = (run.path / "report.html").read_bytes()
    Path("days.csv").unlink()
    (run.path.rename("moved") / "report.html").unlink()
    assert cli("report", "moved").exit_code == 0
    assert Path("moved/report.html").read_bytes() == before
    assert cli("report", "moved", "-o", "moved/run.json").exit_code == 2


def test_a_run_that_stops_or_diverges_has_a_report():
    def stop(event):
        if isinstance(event, EpochEnded):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        nnspec.run(mlp(), out="interrupted", watch=stop)
    with pytest.raises(nnspec.RunError):
        nnspec.run(mlp("diabetes", {"task": "regression"}, optimizer={"sgd": 1e30}), out="diverged")
    for status in ("interrupted", "diverged"):
        assert f"not finished: {status}" in Path(status, "report.html").read_text(encoding="utf-8")


def test_charts_take_any_numbers():
    special = [0.0, 1.0, -1.0, 1e-300, 1e38, -1e38, 1 + 1e-15, float("nan"), float("inf"), 5e-324, 123456.789]
    for _ in range(2000):
        x, y = RANDOM.choice(special, (2, RANDOM.integers(4))).tolist()
        form, logs = RANDOM.choice(["line", "dots"]), RANDOM.integers(2, size=2)
        paths = chart("", [Series("", x, y, form)], log_x=logs[0], log_y=logs[1]).iter("path")
        for each in paths:
            assert all(0 <= float(place) <= 420 for place in re.findall(r"-?[\d.]+|nan|inf", each.get("d")))


def test_a_notebook_shows_specs_and_runs():
    assert "11,689,512 parameters" in nnspec.load(SPECS / "resnet18.yaml")._repr_html_()
    assert "<svg" in nnspec.load(SPECS / "text_lstm.yaml")._repr_html_()  # its sizes wait for the data
    cell = nnspec.run(mlp(), out="<b>")._repr_html_()
    assert ("&lt;b&gt;" in cell, "<svg" in cell, "accuracy" in cell, "<style" in cell) == (
        True,
        True,
        True,
        False,
    )
