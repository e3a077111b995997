"""Users' own modules as layers."""

import importlib.machinery
import inspect
import re
import sys
import traceback
import types
import typing
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, overload

from pydantic import ConfigDict, Field, create_model

from nnspec.catalog.choice import Size, inferred
from nnspec.catalog.common import COMMON_KEYS
from nnspec.catalog.layers.base import ANY_NUMBER, Inputs, Layer
from nnspec.catalog.layers.pretrained import Opaque
from nnspec.catalog.tensor import OWN, Op, Tensor
from nnspec.diagnostics import Refusal, SpecError

ENTRY_POINTS = "nnspec.layers"
# Constructor arguments that are inferred, by the axis they measure; None is the channels or features.
INPUT_SIZES = {"in_features": -1, "input_size": -1, "embed_dim": -1, "d_model": -1, "in_channels": 0}
INPUT_SIZES_BY_LAYOUT = ("num_features", "num_channels")


class Plugin(Opaque):
    # Lax, so that a YAML list can fill a tuple; `layer` makes plain numbers and flags strict again.
    model_config = ConfigDict(strict=False, arbitrary_types_allowed=True)

    takes_ids = True
    constructor: ClassVar[Any]
    takes_mask: ClassVar[bool]

    def arguments(self, *leave_out: str) -> dict[str, Any]:
        return {field.alias or name: getattr(self, name) for name, field in type(self).model_fields.items()}

    def sizes(self, inputs: Inputs) -> dict[str, Any]:
        x = inputs[0]
        axes = INPUT_SIZES | dict.fromkeys(INPUT_SIZES_BY_LAYOUT, x.axis)
        sizes = {name: x.shape[axis] for name, axis in axes.items()} if x.rank else {}
        if x.tokens is not None:
            sizes["num_embeddings"] = x.tokens
        return {name: size for name, size in sizes.items() if name in type(self).model_fields}

    def infer(self, inputs: Inputs) -> Tensor:
        if any(x.mask for x in inputs) and not self.takes_mask:
            help = "give its `forward` a `mask` argument: [batch, time], true at real tokens"
            raise Refusal("padding-leak", "would mix padding into its result", help=help)
        return inputs[0]

    def module(self, inputs: Inputs) -> Op:
        return Op(self.constructor, **self.arguments())

    def call(self, inputs: Inputs) -> Op:
        mask = next((x.mask for x in inputs if x.mask), None)
        return Op(OWN, *inputs, **({"mask": mask} if mask else {}))


@overload
def layer[Module: type](module: Module, /) -> Module: ...
@overload
def layer[Module: type](
    module: str | None = None, /, *, name: str | None = None
) -> typing.Callable[[Module], Module]: ...
def layer(module: Any = None, /, *, name: str | None = None) -> Any:
    """Register an `nn.Module` class as a layer, under its name in snake_case or under `name`.

    Its constructor's signature gives the layer's arguments. One that is named as torch names an
    input size (`in_features`, `in_channels`, ...) is inferred.
    """
    if module is None or isinstance(module, str):
        return lambda cls: layer(cls, name=module or name)
    if not (inspect.isclass(module) and hasattr(module, "state_dict")):
        raise Refusal("invalid-plugin", f"`@nnspec.layer` needs a subclass of `nn.Module`, not {module!r}")
    name = (
        name
        or re.sub(
            r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", module.__name__
        ).lower()
    )
    taken = name in COMMON_KEYS or not issubclass(Layer.options.get(name, Plugin), Plugin)
    if taken or not (name.isascii() and name.isidentifier()):
        help = 'choose another with `@nnspec.layer(name="...")`'
        raise Refusal("invalid-plugin", f"`{name}` is built in, or is not an ASCII identifier", help=help)

    fields = _fields(module)
    summary = inspect.cleandoc(module.__dict__.get("__doc__") or f"The module `{module.__name__}`.")
    plugin = create_model(
        module.__name__, __base__=Plugin, __doc__=summary, __cls_kwargs__={"name": name}, **fields
    )
    own = [field.alias or key for key, field in plugin.model_fields.items() if not field.json_schema_extra]
    plugin.short = own[0] if own else None
    plugin.constructor = module
    forward = list(inspect.signature(plugin.constructor.forward).parameters.values())[1:]
    plugin.takes_mask = any(parameter.name == "mask" for parameter in forward)
    plugin.arity = _arity([parameter for parameter in forward if parameter.name != "mask"])
    return module


def _fields(module: Any) -> dict[str, Any]:
    try:
        parameters = inspect.signature(module, eval_str=True).parameters
    except NameError as error:
        raise Refusal(
            "invalid-plugin", f"an annotation of `{module.__name__}` cannot be read: {error}"
        ) from None
    fields: dict[str, Any] = {}
    for key, parameter in parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        default = ... if parameter.default is parameter.empty else parameter.default
        if key in COMMON_KEYS and key != "activation":
            if default is not ...:
                continue
            message = f"`{module.__name__}` needs an argument `{key}`, a key that every layer has"
            raise Refusal("invalid-plugin", message, help="rename the argument")
        if key in (*INPUT_SIZES, *INPUT_SIZES_BY_LAYOUT, "num_embeddings"):
            fields[key] = (Size, inferred("A size of the input."))
            continue
        annotation = parameter.annotation
        if annotation is parameter.empty:
            annotation = type(default) if isinstance(default, bool | str) else Any
        plain = set(typing.get_args(annotation) or [annotation]) <= {int, float, bool, str, type(None)}
        strict = plain and typing.get_origin(annotation) not in (tuple, Sequence, set, frozenset)
        # The prefix keeps a user's `kind` or `module` from hiding what every layer has.
        fields[f"own_{key}"] = (_strict(annotation) if strict else annotation, Field(default, alias=key))
    return fields


def _strict(annotation: Any) -> Any:
    members = (
        typing.get_args(annotation)
        if typing.get_origin(annotation) not in (None, list, dict)
        else [annotation]
    )
    strict = [
        member if member is type(None) else typing.Annotated[member, Field(strict=True)] for member in members
    ]
    return typing.Union[tuple(strict)]  # noqa: UP007


def _arity(parameters: list[inspect.Parameter]) -> tuple[int, int]:
    positional = [
        each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]
    fewest = max(1, sum(each.default is each.empty for each in positional))
    return fewest, ANY_NUMBER if any(each.kind is each.VAR_POSITIONAL for each in parameters) else len(
        positional
    )


@cache
def installed() -> dict[str, Any]:
    """The entry points that offer layers, by layer name. Listing them imports none."""
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=ENTRY_POINTS)}


def load_installed(name: str) -> None:
    try:
        module = installed()[name].load()
    except Exception as error:  # whatever another package's import does
        raise Refusal("invalid-plugin", f"the installed layer `{name}` failed to load: {error!r}") from error
    layer(module, name=name)


loaded_files: list[str] = []  # which the other processes of a run load too


def load_file(path: Path) -> types.ModuleType:
    """Run a file that the user named, for the layers that it registers."""
    name = f"nnspec_plugin_{len(loaded_files)}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path.absolute())
    sys.path.append(str(path.absolute().parent))  # so that it can import its neighbours
    try:
        importlib.machinery.SourceFileLoader(name, module.__file__).exec_module(module)
    except SpecError:
        raise
    except Exception as error:  # whatever a user's code raises
        lines = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == module.__file__
        ]
        place = f" at line {lines[-1]}" if lines else ""
        raise Refusal("invalid-plugin", f"`{path}` failed{place}: {type(error).__name__}: {error}") from error
    loaded_files.append(module.__file__)
    return module
