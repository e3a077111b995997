import json
import os

import pytest
import torch
from support import codes, mlp, model, process, refusal, write
from torch import nn

import nnspec
from nnspec.api import known_graph

PLUGIN = """
import nnspec, torch

@nnspec.layer
class GatedUnit(torch.nn.Module):
    '''A gated linear map.'''

    def __init__(self, in_features: int, width: int, scale: float = 1.0, window: tuple[int, int] = (1, 1)):
        super().__init__()
        self.linear, self.scale = torch.nn.Linear(in_features, 2 * width), scale

    def forward(self, x):
        return torch.nn.functional.glu(self.linear(x)) * self.scale
"""


@pytest.fixture
def gated_unit():
    exec(PLUGIN, {})


def test_sizes_are_inferred_and_the_shape_is_measured(gated_unit):
    spec = model([5], {"gated_unit": 3}, {"gated_unit": {"width": 2, "window": [2, 3]}})
    assert nnspec.build(spec)(torch.ones(4, 5)).shape == (4, 2)
    assert known_graph(spec)[1].parameter_count == 36 + 16


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({}, "missing-key"),
        ({"width": "3"}, "invalid-value"),
        ({"width": 3, "scael": 2}, "unknown-key"),
        ({"width": 3, "in_features": 4}, "shape-mismatch"),
        ({"width": -1}, "invalid-plugin"),
    ],
)
def test_arguments_are_validated(gated_unit, arguments, code):
    assert codes(model([5], {"gated_unit": arguments})) == [code]


def test_a_layer_that_reads_values_is_measured_on_the_cpu():
    @nnspec.layer(name="positives")
    class Peeking(nn.Module):
        def forward(self, x):
            return x[:, : int(x.sum() > 0) + 1]

    assert known_graph(model([5], "positives"))[1].tensor("positives_1").shape == (2,)


def test_a_built_in_name_cannot_be_taken():
    assert "is built in" in refusal(nnspec.layer, type("Linear", (nn.Module,), {}))


def test_a_plugin_file_serves_every_command_and_a_run_never_imports_it():
    write("mine.py", PLUGIN)
    write("spec.yaml", json.dumps(mlp(layers=[{"gated_unit": "$outputs"}])))
    assert "A gated linear map." in process("schema", "--plugin", "mine.py").stdout
    assert process("run", "spec.yaml", "--plugin", "mine.py", "--out", "run", "--devices", 2).returncode == 0
    assert "there is no layer `gated_unit`" in process("eval", "run").stderr
    assert json.loads(process("eval", "run", "--plugin", "mine.py", "--json").stdout)["rows"] == 15
    broken = process("check", "spec.yaml", "--plugin", write("broken.py", "x = 1\n1 / 0\n"))
    assert (broken.returncode, "failed at line 2: ZeroDivisionError" in broken.stderr) == (2, True)


def test_an_installed_entry_point(tmp_path):
    write("site/offered.py", PLUGIN.replace("@nnspec.layer", ""))
    write("site/offered-1.dist-info/METADATA", "Name: offered\nVersion: 1\n")
    write("site/offered-1.dist-info/entry_points.txt", "[nnspec.layers]\ngate = offered:GatedUnit\n")
    write("spec.yaml", json.dumps(model([5], {"gate": 3})))
    done = process("summary", "spec.yaml", "--json", env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    assert json.loads(done.stdout)["parameters"] == 36


def test_a_lazy_module_is_refused():
    nnspec.layer(nn.LazyLinear, name="late")
    assert "has a lazy module" in refusal(nnspec.build, model([5], {"late": 3}))
