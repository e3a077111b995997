"""Writing a spec for data: its source from a look at the files, and its model from what that source gives."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from nnspec.data import images
from nnspec.data.columns import tokenize
from nnspec.data.fitting import role_of
from nnspec.data.folders import SUFFIXES, read_image_folder
from nnspec.data.preparing import Request, prepare
from nnspec.data.reading import open_table, read
from nnspec.data.rows import Rows, require_exists
from nnspec.data.tables.headers import Expectation
from nnspec.data.targets import FEW_VALUES
from nnspec.diagnostics import Problems, Refusal, Source, listing
from nnspec.diagnostics.render import printable
from nnspec.graph.interface import declared_inputs
from nnspec.runs.planning import final_graph, located
from nnspec.spec.loading import read_spec
from nnspec.spec.long_form import plain
from nnspec.spec.writer import dump
from nnspec.starters.networks import model_text, train_text
from nnspec.starters.templates import MODELINE, template_text

_LARGEST_SIDE = 64  # a small network that starts from nothing gains little from more
_TARGET_NAMES = ("target", "label", "class", "y")
Setting = tuple[Any, str]  # a value, and a remark on it


def draft(template: str | None, path: Path, target: str | None, folder: Path | None) -> str:
    """`folder` is where the spec will be; without it, the data's path is absolute."""
    require_exists(path, None)
    kind, arguments, task = _source(path, target, template)
    template = template or {"text": "char_gpt"}.get(kind)
    shown = path.absolute() if folder is None else Path(os.path.relpath(path.resolve(), folder.resolve()))
    if len(shown.parts) > len(path.absolute().parts):
        shown = path.absolute()

    def text(path: Path, rest: str) -> str:
        lines = [
            f"  source:\n    {kind}:\n",
            *(_line(key, *each) for key, each in ({"path": (path.as_posix(), "")} | arguments).items()),
        ]
        lines += [f"  task: {task}\n"] if task and "\n  task:" not in rest else []
        return re.sub(
            r"^(  #.*\n)*  source:.*\n(    .*\n)*",
            lambda match: "".join(lines),
            rest,
            count=1,
            flags=re.MULTILINE,
        )

    head = f"{MODELINE}\ndata:\n  source:\n"
    if kind == "image_folder":
        head += (
            "  augment:                         # add `horizontal_flip` if a mirrored image keeps its class\n"
        )
        head += "    - random_crop: {padding: 2}\n"
    body = template_text(template) if template else f"{head}\nmodel: {{layers: [identity]}}\n"
    if "\ndata:\n" not in body:
        raise Refusal(
            "conflict",
            f"`{template}` is a model only",
            help="leave TEMPLATE out to have one drafted for the data",
        )
    if template and kind == "image_folder" and "\n  limit:" in body:
        body = re.sub(r"^  (limit|split):.*\n", "", body, flags=re.MULTILINE)
    problems = Problems()
    spec = read_spec(Source(template or "the draft", text(path.absolute(), body), Path.cwd()), {}, problems)
    problems.raise_errors()
    request = Request(spec.data, spec.train, declared_inputs(spec), False)
    data = prepare(request, spec.data.source, read(spec.data.source, None), lambda done, total: None)
    if template:
        with located(spec):
            final_graph(spec, data.signature)
        return text(shown, body)
    inputs = {name: x for name, x in data.signature.inputs.items() if x}
    notes = "".join(f"# {printable(note)}\n" for note in data.notes)
    rest = f"\n{model_text(inputs, data.signature.images)}\n{train_text(len(data.parts['train']), inputs)}"
    return text(shown, head).replace(MODELINE, MODELINE + notes) + rest


def _line(key: str, value: Any, remark: str, indent: int = 6) -> str:
    if key == "inputs" and indent == 6:
        return f"      inputs:                      # {remark}\n" + "".join(
            _line(name, each, "", 8) for name, each in value.items()
        )
    line = f"{' ' * indent}{key}: {dump([plain(value)], one_line=True).strip()[1:-1]}"
    return f"{line:<34} # {remark}\n" if remark else f"{line}\n"


def _source(
    path: Path, target: str | None, template: str | None
) -> tuple[str, dict[str, Setting], str | None]:
    suffix = path.suffix.lower()
    is_arrays = suffix in (".npz", ".npy") or (path.is_dir() and any(path.glob("*.npy")))
    if not is_arrays and not path.is_dir() and (target is not None or suffix not in (".txt", ".md", ".text")):
        return _table(
            open_table(path, Expectation(names=[target] if target and not target.isdecimal() else [])),
            target,
            template,
        )
    if target is not None:
        raise Refusal(
            "no-effect",
            f"`{path}` is not a table, so it has no column `{target}`",
            help="leave `--target` out",
        )
    if is_arrays:
        return "arrays", {}, None
    if not path.is_dir():
        return "text", {"context": (64, "how many letters the model sees")}, None
    if template == "finetune":
        return "image_folder", {}, None
    (_, height, width), _ = images.survey(read_image_folder(path).rows.files("x") or [])
    size = [
        max(1, side * min(_LARGEST_SIDE, max(height, width)) // max(height, width))
        for side in (height, width)
    ]
    return "image_folder", {"size": (size, "each image is resized to this height and width")}, None


def _table(
    table: Rows, written: str | None, template: str | None
) -> tuple[str, dict[str, Setting], str | None]:
    everything = np.arange(table.count)
    if not table.count:
        raise Refusal("invalid-data", f"{table.origin} has no rows")
    roles = {name: role_of(table, name, everything) for name in table.names}
    target = _target(table, written, roles)
    layout = table.layout()

    def key(name: str) -> str | int:
        return name if layout and layout.has_header else int(name)

    arguments: dict[str, Setting] = {"target": (key(target), "the column to predict")}
    is_amount = table.type_of(target) == "number" and len(np.unique(table.numbers(target))) > FEW_VALUES
    others = {name: role for name, role in roles.items() if name != target and role != "empty"}
    if template == "forecast" or (template is None and is_amount and list(others.values()) == ["date"]):
        if unusable := [key(name) for name, role in others.items() if role in ("id", "text")]:
            arguments["drop"] = (unusable, "ids and free text")
        return (
            "series",
            arguments
            | {"window": (max(2, min(30, table.count // 10)), "the rows that a forecast is made from")},
            None,
        )

    inputs: dict[str, dict[str, Any]] = {}
    for name in [name for name, role in others.items() if role in ("id", "text", "category")]:
        values = table.texts(name).values
        if all(str(value).lower().endswith(SUFFIXES) for value in values[:100]):
            inputs[f"image{len(inputs) + 1}"] = {"image": key(name), "size": _LARGEST_SIDE}
        elif others[name] == "text":
            length = np.percentile([len(tokenize(str(value), "word")) for value in values[:5000]], 95)
            inputs[f"text{len(inputs) + 1}"] = {"text": key(name), "length": min(256, int(length) + 1)}
        elif others[name] == "id" and 3 * len(values) < table.count:
            inputs[f"ids{len(inputs) + 1}"] = {"category": key(name)}
        else:
            continue
        del others[name]
    columns = [key(name) for name, role in others.items() if role != "id"]
    if inputs and template != "tabular":
        arguments["inputs"] = (
            ({"facts": {"columns": columns}} if columns else {}) | inputs,
            "other columns are not read",
        )
    elif dropped := [
        key(name)
        for name, role in roles.items()
        if name != target and role != "empty" and key(name) not in columns
    ]:
        arguments["drop"] = (dropped, "a different value in most rows, which teaches nothing")
    if template == "autoencoder":
        return "table", arguments, None
    return "table", arguments, "regression" if is_amount else None


def _target(table: Rows, written: str | None, roles: dict[str, str]) -> str:
    if written is not None:
        return table.column(int(written) if written.isdecimal() and not table.has(written) else written, None)
    named = [name for name in table.names if name.lower() in _TARGET_NAMES]
    possible = [name for name, role in roles.items() if role in ("number", "boolean", "category")]
    for candidates in (named, possible):
        if len(candidates) == 1:
            return candidates[0]
    help = f"name it with `--target COLUMN`; the columns are {listing(table.names)}"
    raise Refusal("missing-key", f"which column of {table.origin} is to be predicted?", help=help)
