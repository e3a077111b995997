"""A table as people save it gives the clean file's result, or a message that names the cause."""

import csv
import datetime
import io
import json
import unicodedata
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import torch
from support import SHARED, cli, mlp, needs_shared, refusal, write

import nnspec
from nnspec.data.reading import open_table
from nnspec.data.tables.headers import Expectation
from nnspec.runs.planning import Loader

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "größe": [
            None if row == 3 else round(value, 2) for row, value in enumerate(RANDOM.uniform(-50, 3000, 60))
        ],
        "region": RANDOM.choice(["NA", "Zürich, Süd", "Besançon"], 60),
        "day": [
            datetime.date(2023, 1, 1) + datetime.timedelta(int(days))
            for days in RANDOM.integers(700, size=60)
        ],
        "member": RANDOM.random(60) > 0.5,
        "label": ["None", "Mild", "=1+1"] * 20,
    }
)
CLEAN = FRAME.to_csv(index=False)


def table(path="rows.csv", target="label", **more):
    return {"table": {"path": str(path), "target": target, **more}}


def prepared(source, data=None, given=None):
    return Loader(given).plan(nnspec.load(mlp(source, data)), lambda event: None)[0]


def encoded(path, given=None):
    part = prepared(table(path), given=given).parts["train"]
    return part.inputs[0], part.targets[0], part.index


def spelled(separator=",", **columns):
    return FRAME.assign(
        **{name: FRAME[name].map(spell, na_action="ignore") for name, spell in columns.items()}
    ).to_csv(index=False, sep=separator)


LINES = CLEAN.splitlines(keepends=True)
VARIANTS = {
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "bars": FRAME.to_csv(index=False, sep="|"),
    "all quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "an index": FRAME.to_csv(),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "a title": "Members, 2024\n\n" + CLEAN,
    "a title from a sheet": "Members,,,,\nExported,2024-01-01,,,\n,,,,\n" + CLEAN,
    "a separator line": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "empty rows": "".join(["\n", *LINES[:9], "\n,,,,\n  \n", *LINES[9:], "\n\n"]),
    "a remark below": CLEAN + "\nSource: the club\n",
    "a fence around it": f"```csv\n{CLEAN}```\n",
    "a total below": CLEAN + "Total,,,31,60\n",
    "decomposed accents": CLEAN.replace("Besançon", unicodedata.normalize("NFD", "Besançon"), 3),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "spaces": FRAME.to_csv(index=False, sep=";").replace(";", " ; "),
    "spaces before quotes": CLEAN.replace(",", ", ").replace(",  Süd", ", Süd"),
    "upper case": CLEAN.replace(LINES[0], LINES[0].upper()).replace("True", "TRUE").replace("False", "FALSE"),
    "yes and no": spelled(member=lambda flag: "yes" if flag else "No"),
    "a word for missing": CLEAN.replace("\n,", "\n?,"),
    "grouped digits": spelled(größe=lambda value: f"${value:,.2f}"),
    "grouped with points": spelled(
        ";", größe=lambda value: f"{value:_.2f} €".replace(".", ",").replace("_", ".")
    ),
    **{
        form: spelled(day=lambda day, form=form: day.strftime(form))
        for form in (
            "%d.%m.%Y",
            "%m/%d/%Y",
            "%d/%m/%y",
            "%Y/%m/%d",
            "%b %d, %Y",
            "%d-%b-%y",
            "%Y-%m-%dT00:00:00Z",
        )
    },
}


@pytest.mark.parametrize("name", VARIANTS)
def test_text_variants(name):
    content = VARIANTS[name]
    Path("rows [1].csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    torch.testing.assert_close(encoded("rows [1].csv"), encoded(write("clean.csv", CLEAN)), rtol=0, atol=0)


def test_a_long_tidy_file_reads_like_an_untidy_one():
    text = pd.concat([FRAME.assign(count=RANDOM.integers(5, size=60))] * 12).to_csv(index=False)
    tidy, untidy = write("tidy.csv", text), write("untidy.csv", f"A title\n{text}")
    assert [list(open_table(path, Expectation()).cells.parsed) for path in (tidy, untidy)] == [[0, 5], []]
    torch.testing.assert_close(encoded(tidy), encoded(untidy), rtol=0, atol=0)
    assert "`12kg`" in refusal(encoded, write("slip.csv", text + "12kg,NA,2024-01-01,True,Mild,1\n"))


def test_other_formats_and_data_frames():
    expected = encoded(write("clean.csv", CLEAN))
    FRAME.replace("=1+1", " =1+1").to_excel("rows.xlsx", index=False, startrow=2, startcol=1)  # as text
    FRAME.astype({"day": str}).to_json("rows.jsonl", orient="records", lines=True)
    duckdb.from_df(FRAME).write_parquet("rows.parquet")
    for path, given in (
        ("rows.xlsx", None),
        ("rows.jsonl", None),
        ("rows.parquet", None),
        ("absent.csv", FRAME),
    ):
        torch.testing.assert_close(encoded(path, given), expected, rtol=0, atol=0)


def test_the_vector_is_what_pandas_would_make():
    data = prepared(table(write("rows.csv", CLEAN), drop=["day"]))
    part = data.parts["train"]
    size = FRAME["größe"].fillna(FRAME["größe"][part.index.numpy()].mean())
    scaled = (size - size[part.index.numpy()].mean()) / size[part.index.numpy()].std(ddof=0)
    expected = pd.concat([scaled, pd.get_dummies(FRAME["region"]), FRAME["member"]], axis=1).astype(float)
    np.testing.assert_allclose(part.inputs[0], expected, atol=1e-6)
    assert data.preprocessing.targets["output"].classes == ["=1+1", "Mild", "None"]


def test_held_out_rows_change_nothing_that_is_fitted():
    source = table(
        inputs={
            "facts": {"columns": ["größe", "day"]},
            "words": {"text": "region"},
            "place": {"category": "region"},
        }
    )
    spec = nnspec.load(mlp(source, layers=[{"linear": "$outputs"}]))
    before = Loader(FRAME).plan(spec, lambda event: None)[0]
    changed = FRAME.copy()
    changed.loc[changed.index.difference(before.parts["train"].index.numpy()), ["größe", "region", "day"]] = [
        1e6,
        "new new town",
        datetime.date(1990, 1, 1),
    ]
    assert Loader(changed).plan(spec, lambda event: None)[0].preprocessing == before.preprocessing


def rows(header, cells, count=60):
    return write("rows.csv", header + "\n" + "".join(cells(row) + "\n" for row in range(count)))


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["bot", "human"], ["bot", "human"]),
        (["-1", "1"], [-1, 1]),
        (["1", "1.0", "2", "NA", "10"], [1, 2, 10]),
        (["NA", "EU", "eu ", "EU"], ["EU", "NA"]),
    ],
)
def test_labels_come_from_the_values(labels, classes):
    rows("x,label", lambda row: f"{row % 7},{labels[row % len(labels)]}")
    assert prepared(table()).preprocessing.targets["output"].classes == classes


def test_rows_without_a_target_are_dropped_and_counted():
    rows("x,same,label", lambda row: f"{row % 7},5,{'' if row < 3 else row / 7}")
    data = prepared(table())
    assert "dropped 3 rows" in " ".join(data.notes) and sum(map(len, data.parts.values())) == 57
    assert data.parts["train"].inputs[0].isfinite().all()


@pytest.mark.parametrize(
    ("header", "cells", "words"),
    [
        ("x,label", lambda row: f"{row % 7},a", "only the class `a`"),
        ("x,label", lambda row: f"{row % 7},{row * 3}", "`task: regression` or `task: classification`"),
        ("user,label", lambda row: f"u{row},{row % 2}", "`drop: [user]`"),
        ("x,id,label", lambda row: f"{row % 7},{row * 3},{row % 2}", "`drop: [id]`"),
        ("note,label", lambda row: f"it was number {row} today,{row % 2}", "{text: note}"),
        (
            "x,label",
            lambda row: f"{'12kg' if row == 50 else row * 1.5},{row % 2}",
            "`12kg`, which is not a number",
        ),
        ("x,label", lambda row: f"{row % 7},{row % 2}{',extra' if row == 50 else ''}", "a row with 3 cells"),
        ("x,y,label", lambda row: "5,1" if row == 50 else f"{row % 7},1,{row % 2}", "a row with 2 cells"),
        ("day,label", lambda row: f"{row % 12 + 1}/{row % 5 + 1}/2024,{row % 2}", "the day or the month"),
        ("x\tlabel", lambda row: f"{row + 1},500\t{row % 2}", "a decimal mark"),
        ("x,label", lambda row: f"{row}.5 mm,{row % 2}", "without units"),
        ("x,x,label", lambda row: "1,2,3", "two columns called `x`"),
        ("x,lable", lambda row: f"{row},a", "did you mean `lable`?"),
        ("x,label", lambda row: "", "has no rows"),
    ],
)
def test_messages_name_the_cause(header, cells, words):
    rows(header, cells)
    assert words in refusal(prepared, table())


def test_types_settle_what_the_file_cannot():
    rows("day,zip,label", lambda row: f"{row % 12 + 1}/{row % 5 + 1}/2024,{row % 3},{row % 2}")
    features = (
        prepared(table(types={"day": "month_first", "zip": "category"}))
        .preprocessing.inputs["input"]
        .features
    )
    assert (datetime.datetime.fromtimestamp(features[0].fill, datetime.UTC).month, features[1].values) == (
        6,
        [0, 1, 2],
    )


@needs_shared
def test_stray_quotes_lose_no_message():
    found = open_table(SHARED / "sms.tsv", Expectation())
    texts = found.texts("1")
    lines = (SHARED / "sms.tsv").read_text(encoding="utf-8").split("\n")[:-1]
    assert [texts.values[code] for code in texts.codes] == [line.partition("\t")[2].strip() for line in lines]
    assert found.count == 5574


@pytest.fixture
def run():
    return nnspec.run(
        mlp(table(write("rows.csv", CLEAN)), epochs=20, optimizer={"adam": 0.05}, monitor="last")
    )


def test_a_prediction_file_is_matched_by_name(run):
    new = FRAME[["member", "day", "region", "größe"]].assign(extra=1)
    new.loc[0, "region"] = "unseen"
    new.to_csv("new.csv", index=False, sep=";", decimal=",")
    found = run.predict("new.csv", probabilities=True)
    expected = run.predict("rows.csv", probabilities=True)
    assert found.shape == (60, 3) and np.array_equal(found[1:], expected[1:])
    for data in (
        FRAME.iloc[5:6],
        FRAME.iloc[5:6].to_dict("records"),
        FRAME.iloc[5:6].to_dict("list"),
        write("one.csv", LINES[0] + LINES[6]),
    ):
        np.testing.assert_allclose(run.predict(data, probabilities=True), expected[5:6], rtol=1e-5)
    assert "no column `region`" in refusal(run.predict, new.drop(columns="region"))


def test_each_output_format_agrees_with_eval_and_keeps_text_inert(run):
    accuracy = json.loads(cli("eval", run.path, "rows.csv", "--json").stdout)["accuracy"]
    for name, read in (
        ("out.jsonl", lambda path: pd.read_json(path, lines=True)),
        ("out.parquet", lambda path: duckdb.read_parquet(path).df()),
    ):
        assert cli("predict", run.path, "rows.csv", "-o", name).exit_code == 0
        found = read(name)
        assert (list(found), found["id"].tolist()) == (
            ["id", "prediction", "p_=1+1", "p_Mild", "p_None"],
            list(range(60)),
        )
        assert (found["prediction"] == FRAME["label"]).mean() == accuracy
    cells = [
        row["prediction"] for row in csv.DictReader(io.StringIO(cli("predict", run.path, "rows.csv").stdout))
    ]
    assert cells == found["prediction"].replace("=1+1", "'=1+1").tolist() and "'=1+1" in cells


def test_predict_loses_no_file(run):
    write("out.csv", "earlier results")
    assert cli("predict", run.path, "rows.csv", "-o", "rows.csv").exit_code == 2
    assert (
        cli("predict", run.path, "rows.csv", write("bad.csv", "a,b\n1,2\n"), "-o", "out.csv").exit_code == 2
    )
    assert (Path("rows.csv").read_text(), Path("out.csv").read_text()) == (CLEAN, "earlier results")


def test_a_long_file_is_predicted_in_chunks_alike(run, monkeypatch):
    whole = cli("predict", run.path, "rows.csv").stdout
    monkeypatch.setattr("nnspec.runs.predictions._TABLE_ROWS", 7)
    pd.testing.assert_frame_equal(
        *(pd.read_csv(io.StringIO(text)) for text in (whole, cli("predict", run.path, "rows.csv").stdout))
    )


def test_a_file_with_no_header_and_one_with_only_its_text():
    write(
        "rows.tsv",
        "".join(
            f'{"spam" if row % 2 else "ham"}\t"{"win, cash" if row % 2 else "see you"} at {row}\n'
            for row in range(80)
        ),
    )
    layers = [{"embedding_bag": 4}, {"linear": "$outputs"}]
    run = nnspec.run(
        mlp(
            table("rows.tsv", 0, inputs={"words": {"text": 1}}),
            layers=layers,
            epochs=20,
            optimizer={"adam": 0.1},
        )
    )
    assert run.predict(write("new.txt", "win, cash now\nsee you\nwin, win, cash\n")).tolist() == [
        "spam",
        "ham",
        "spam",
    ]
    assert run.predict(["see you", "cash"]).tolist() == ["ham", "spam"]


def test_several_targets_each_with_its_own_output():
    layers = [
        {"linear": 8, "activation": "relu", "name": "trunk"},
        {"linear": "$outputs", "name": "kind"},
        {"linear": "$outputs", "name": "size", "from": "trunk"},
    ]
    spec = mlp(
        table(write("rows.csv", CLEAN), {"kind": "label", "size": "größe"}),
        layers=layers,
        loss={"size": "l1"},
        loss_weights={"size": 0.5},
        monitor="val_size.rmse",
    )
    run = nnspec.run(spec)
    figures, found = run.evaluate(FRAME), run.predict(FRAME)
    assert figures["rows"] == 59 and figures["loss"] == pytest.approx(
        figures["kind.loss"] + 0.5 * figures["size.loss"]
    )
    assert figures["size.mae"] == pytest.approx((FRAME["größe"] - found["size"]).abs().mean(), rel=1e-5)
    assert cli("predict", run.path).stdout.startswith(
        "id,kind.prediction,kind.p_=1+1,kind.p_Mild,kind.p_None,size.prediction\n"
    )
