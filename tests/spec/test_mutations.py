"""Valid specs, damaged at random: the outcome is success or a located diagnostic, and the schema is no stricter."""

import copy
import json
import random

import pytest
import torch
from jsonschema import Draft7Validator
from support import ROOT, SPECS, cli, write

import nnspec
from nnspec.api import front_end
from nnspec.catalog.layers import Layer
from nnspec.diagnostics import Problems
from nnspec.diagnostics.render import render
from nnspec.model.building import build
from nnspec.model.ops import example
from nnspec.spec.long_form import to_yaml
from nnspec.spec.reader import parse, read_file
from nnspec.spec.schema import json_schema

PATHS = sorted(SPECS.glob("*.yaml"))
SCHEMA = json.loads((ROOT / "schema" / "nnspec.schema.json").read_text())
VALUES = [
    None,
    True,
    False,
    0,
    1,
    2,
    -1,
    0.5,
    1e30,
    10**12,
    "",
    "x",
    "input",
    "$width",
    "$outputs",
    "$index",
    "$in_channels * 2",
    "$",
    [],
    [1],
    [[2]],
    ["a", "a"],
    {},
    {"a": 1},
    {"a": [1]},
]
KEYS = [
    "name",
    "from",
    "repeat",
    "each",
    "when",
    "freeze",
    "init",
    "activation",
    "layers",
    "params",
    "inputs",
    "outputs",
    "tie",
    "dim",
    "task",
    "loss",
    "groups",
    "set",
]
PIECES = [*":-[]{},$&*!|>'\"#\t\n ", "<<: ", "? ", "- ", "\x00", "é", "9999"]


def collections_in(value):
    if isinstance(value, dict | list):
        yield value
        for child in value.values() if isinstance(value, dict) else value:
            yield from collections_in(child)


def mutated_tree(tree, rng):
    tree = copy.deepcopy(tree)
    for _ in range(rng.randint(1, 2)):
        places = list(collections_in(tree))
        place = rng.choice(places)
        value = copy.deepcopy(
            rng.choice(
                [rng.choice(VALUES), rng.choice(VALUES), rng.choice(places), rng.choice(list(Layer.options))]
            )
        )
        keys = list(place) if isinstance(place, dict) else range(len(place))
        action = rng.choice(["replace", "replace", "delete", "add"]) if keys else "add"
        if action == "add":
            place.insert(rng.randint(0, len(place)), value) if isinstance(place, list) else place.update(
                {rng.choice(KEYS): value}
            )
        elif action == "delete":
            del place[rng.choice(keys)]
        else:
            place[rng.choice(keys)] = value
    return json.dumps(tree, indent=1)


def mutated_text(text, rng):
    at = rng.randrange(len(text))
    return text[:at] + rng.choice(["", *PIECES]) + text[at + rng.choice([0, 1, 2, 8]) :]


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_mutations(path):
    rng, tree, validator = (
        random.Random(path.stem),
        parse(read_file(path), Problems()).plain(),
        Draft7Validator(SCHEMA),
    )
    refused = 0
    for number in range(150):
        text = mutated_tree(tree, rng) if number % 3 else mutated_text(path.read_text(), rng)
        try:
            spec, graph = front_end(write("spec.yaml", text), None)
        except nnspec.SpecError as error:
            refused += 1
            assert all(problem.span and render(problem) for problem in error.problems), text
            continue
        assert not list(
            validator.iter_errors(parse(read_file(ROOT.cwd() / "spec.yaml"), Problems()).plain())
        ), text
        assert list(front_end(write("stored.yaml", to_yaml(spec)), None)[1].vertices) == list(
            graph.vertices
        ), text
        if not graph.waiting and graph.parameter_count < 1e6:
            outputs = build(graph).eval()(*(example(x, 1, "cpu") for x in graph.inputs.values()))
            assert (
                not isinstance(outputs, torch.Tensor)
                or outputs.shape[1:] == graph.tensor(graph.outputs[0]).shape
            ), text
    assert 50 < refused < 150


def test_the_committed_schema_is_current_and_accepts_the_shipped_specs():
    assert json_schema() == SCHEMA, "run `make generated`"
    Draft7Validator.check_schema(SCHEMA)
    assert cli("schema", "--validate", *PATHS).exit_code == 0


@pytest.mark.parametrize(
    "item", ["rleu", "linear: {out_featurs: 3}", "dropout: 2", "linear: many", "relu: {name: 3}"]
)
def test_the_schema_flags_mistakes_at_their_line(item):
    result = cli(
        "schema", "--validate", write("spec.yaml", f"model:\n  layers:\n    - relu\n    - {item}\n"), "--json"
    )
    assert (result.exit_code, json.loads(result.stdout)[0]["line"]) == (2, 4)
