import csv
import gzip
import io
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from support import assert_same_weights, cli, mlp, refusal, write

import nnspec
from nnspec.catalog.sources import Cifar10, Cifar100, Mnist
from nnspec.data import images
from nnspec.data.built_in import read_torchvision

RANDOM = np.random.default_rng(0)


def folder(root, classes="abc", count=10, size=(8, 8), suffix="png"):
    for name in classes:
        Path(root, name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            pixels = RANDOM.integers(60, size=(*size, 3)) + 60 * (ord(name[0]) % 3)
            Image.fromarray(pixels.astype(np.uint8)).save(f"{root}/{name}/{number}.{suffix}")
    return str(root)


def decoded(file, shape=(3, 4, 6)):
    return images.decode([file], shape, [], None)[0].int()


def test_every_mode_gives_the_same_picture():
    grey = np.repeat(np.arange(4, dtype=np.uint8)[:, None] * 60, 6, axis=1)
    picture, expected = Image.fromarray(grey), torch.from_numpy(grey).int().expand(3, 4, 6)
    for mode, name in (
        ("L", "a.png"),
        ("P", "b.gif"),
        ("RGBA", "c.png"),
        ("CMYK", "d.tif"),
        ("RGB", "e.bmp"),
    ):
        picture.convert(mode).save(name)
        assert torch.equal(decoded(name), expected), mode
    Image.fromarray(grey.astype(np.uint16) * 257).save("deep.png")
    assert torch.equal(decoded("deep.png"), expected)
    exif = Image.Exif()
    exif[0x0112] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save("turned.jpg", exif=exif, quality=100)
    assert (decoded("turned.jpg") - expected).abs().max() <= 2
    Image.new("RGBA", (6, 4), (9, 9, 9, 0)).save("clear.png")
    assert decoded("clear.png").min() == 255


def test_hidden_entries_are_skipped_and_any_letter_case_is_read():
    root = folder("photos", "ab", suffix="JPG")
    folder("photos", [".ipynb_checkpoints", "__MACOSX"], 2)
    for name in ("photos/.DS_Store", "photos/a/._0.JPG", "photos/a/Thumbs.db"):
        write(name, "no image")
    run = nnspec.run(mlp({"image_folder": root}))
    assert (run.classes, sum(part["rows"] for part in run.metrics.values())) == (["a", "b"], 20)


def test_a_truncated_file_is_named():
    path = Path(folder("photos", size=(40, 40), suffix="jpg"), "b", "3.jpg")
    path.write_bytes(path.read_bytes()[:-200])
    assert "b/3.jpg" in refusal(nnspec.run, mlp({"image_folder": "photos"}))


def test_one_class_map_for_all_parts():
    folder("photos/train"), folder("photos/test", "bc")
    run = nnspec.run(mlp({"image_folder": "photos"}, epochs=30, optimizer={"adam": 0.02}))
    assert (run.metrics["test"]["rows"], run.metrics["test"]["accuracy"]) == (20, 1)
    folder("photos/test", "d", 1)
    assert "has the class `d`" in refusal(nnspec.run, mlp({"image_folder": "photos"}))


def test_predict_agrees_with_eval_on_folders_files_and_arrays():
    run = nnspec.run(mlp({"image_folder": {"path": folder("photos"), "size": 6}}, epochs=1))
    folder("new", size=(9, 13))
    rows = list(csv.DictReader(io.StringIO(cli("predict", run.path, "new").stdout)))
    assert list(rows[0]) == ["id", "prediction", "p_a", "p_b", "p_c"]
    accuracy = np.mean([Path(row["id"]).parent.name == row["prediction"] for row in rows])
    assert accuracy == json.loads(cli("eval", run.path, "new", "--json").stdout)["accuracy"]
    pixels = np.asarray(Image.open("new/a/0.png").resize((6, 6), Image.Resampling.BILINEAR))[None]
    for data in (["new/a/0.png"], "new/a/0.png", pixels, pixels.transpose(0, 3, 1, 2) / 255):
        assert run.predict(data, probabilities=True)[0, 0] == pytest.approx(float(rows[0]["p_a"]), rel=1e-5)


def test_files_of_mixed_sizes_follow_the_transforms():
    folder("photos", "a", size=(20, 30)), folder("photos", "b", size=(40, 24))
    run = nnspec.run(
        mlp(
            {"image_folder": "photos"},
            {"transform": [{"resize": 12}, {"center_crop": 10}], "normalize": "none"},
        )
    )
    steps = torchvision.transforms.Compose(
        [
            torchvision.transforms.Resize(12),
            torchvision.transforms.CenterCrop(10),
            torchvision.transforms.ToTensor(),
        ]
    )
    expected = run.model(steps(Image.open("photos/b/1.png"))[None]).softmax(1).detach()
    np.testing.assert_allclose(run.predict("photos/b/1.png", probabilities=True), expected, atol=2e-3)


def test_the_cache_is_used_until_a_file_changes_and_streams_alike(monkeypatch):
    spec = mlp({"image_folder": folder("photos", count=30, size=(32, 32))})
    events = []
    first = nnspec.run(spec, watch=events.append)
    assert any(type(event).__name__ == "Decoding" for event in events)
    with monkeypatch.context() as patch:
        patch.setattr(images, "_decode", None)
        patch.setattr(images, "fits_in_memory", lambda size: False)
        assert_same_weights(nnspec.run(spec), first)
    shutil.copy("photos/a/0.png", "photos/b/0.png")
    assert "the data has changed" in refusal(nnspec.resume, first, epochs=3)


def test_a_table_with_an_image_column():
    files = sorted(Path(folder("set/photos")).glob("*/*"))
    write(
        "set/rows.csv",
        "file,size,label\n"
        + "".join(f"{file.relative_to('set')},{n % 7},{file.parent.name}\n" for n, file in enumerate(files)),
    )
    assert cli("new", "--data", "set/rows.csv", "-o", "spec.yaml").exit_code == 0
    run = nnspec.run("spec.yaml", {"train.epochs": 12, "data.source.inputs.image1.size": 64})
    assert run.evaluate("set/rows.csv")["accuracy"] > 0.9


@pytest.mark.parametrize("compress", [False, True])
def test_idx_files_read_as_torchvision_reads_them(tmp_path, monkeypatch, compress):
    monkeypatch.setenv("NNSPEC_DATA", str(tmp_path))
    raw = Path("MNIST/raw")
    raw.mkdir(parents=True)
    for part in ("train", "t10k"):
        for name, array in (
            ("images-idx3", RANDOM.integers(256, size=(5, 28, 28))),
            ("labels-idx1", RANDOM.integers(10, size=5)),
        ):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (raw / f"{part}-{name}-ubyte").write_bytes(header + array.astype(np.uint8).tobytes())
    theirs = torchvision.datasets.MNIST(tmp_path, train=False)
    for file in list(raw.iterdir()) if compress else ():
        file.with_suffix(".gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()
    ours = read_torchvision(Mnist()).held_out["test"]
    assert (
        torch.equal(ours.array("x")[:, 0], theirs.data)
        and ours.labels("y").codes.tolist() == theirs.targets.tolist()
    )


@pytest.mark.parametrize(
    ("source", "cls", "key"),
    [
        (Cifar10(), torchvision.datasets.CIFAR10, "labels"),
        (Cifar100(), torchvision.datasets.CIFAR100, "fine_labels"),
    ],
)
def test_cifar_batches(tmp_path, monkeypatch, source, cls, key):
    monkeypatch.setenv("NNSPEC_DATA", str(tmp_path))
    monkeypatch.setattr(
        torchvision.datasets.cifar, "check_integrity", lambda *args: True
    )  # these are not the originals
    Path(cls.base_folder).mkdir()
    pixels = RANDOM.integers(256, size=(3, 3072), dtype=np.uint8)
    for name, _ in cls.train_list + cls.test_list:
        Path(cls.base_folder, name).write_bytes(pickle.dumps({"data": pixels, key: [2, 0, 1]}))
    Path(cls.base_folder, cls.meta["filename"]).write_bytes(pickle.dumps({cls.meta["key"]: ["x", "y", "z"]}))
    test = read_torchvision(source).held_out["test"]
    assert test.array("x").flatten(1).tolist() == pixels.tolist()
    assert (test.labels("y").codes.tolist(), test.labels("y").values) == ([2, 0, 1], ["x", "y", "z"])


@pytest.mark.parametrize(
    ("source", "file"), [("mnist", "train-images-idx3-ubyte"), ("cifar100", "cifar-100-python.tar.gz")]
)
def test_a_failed_download_says_what_goes_where(tmp_path, monkeypatch, source, file):
    def offline(*args, **kwargs):
        raise OSError("the network is down")

    monkeypatch.setenv("NNSPEC_DATA", str(tmp_path))
    monkeypatch.setattr(torchvision.datasets.utils, "download_url", offline)
    message = refusal(nnspec.run, mlp(source))
    assert all(words in message for words in (file, str(tmp_path), "digits_cnn"))
