"""The walk through a spec's layers: blocks, copies and groups become one flat list of vertices."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from nnspec.catalog import limits
from nnspec.catalog.common import COMMON_KEYS, Common
from nnspec.catalog.layers.base import Layer
from nnspec.catalog.layers.linear import Linear
from nnspec.catalog.layers.merging import ShortcutSum
from nnspec.catalog.layers.structure import Residual, Reuse, Sequential
from nnspec.catalog.signature import INPUT
from nnspec.catalog.sizes import UNKNOWN
from nnspec.diagnostics import Refusal, Span, plural
from nnspec.graph.calls import bind, columns_of, fewest_steps, list_of, with_arguments
from nnspec.graph.dormant import Dormant
from nnspec.graph.frames import Frame, Named
from nnspec.graph.graph import Call, Use, Wire
from nnspec.graph.placing import Placer, Site, TooLarge
from nnspec.graph.starts import Inherited, freezes, start
from nnspec.spec.items import Item, default_names, read_item
from nnspec.spec.loading import Spec
from nnspec.spec.names import require_module_name
from nnspec.spec.nodes import Node
from nnspec.spec.scope import Scope
from nnspec.spec.slots import keys_of
from nnspec.spec.validation import Failed, Validator, reporting

_OF_ALL_COPIES = ("name", "from", "repeat", "each")
_PLAIN = Common.model_construct()


class Context(NamedTuple):
    """What an item is expanded in."""

    scope: Scope
    frame: Frame
    inherited: Inherited
    blocks: tuple[str, ...] = ()  # the calls under way
    depth: int = 0


class Expander:
    def __init__(self, spec: Spec, placer: Placer, widths: dict[str, int]) -> None:
        self.blocks, self.placer, self.problems = spec.blocks, placer, placer.problems
        self.widths = widths  # `$outputs` for each target
        self.dormant = Dormant(spec.blocks, self.problems)
        self.gaps: list[str] = []  # the items that could not be expanded
        self.sharing: tuple[str, str] | None = None  # under `reuse`: the new name and the original
        self.uses: list[Use] = []
        self.calls: dict[str, Call] = {}
        self.steps = 0
        self.counted: set[Node] = set()
        self.block_steps: dict[str, int] = {}
        self.read: dict[Node, Item] = {}  # the same block is often called many times
        self.validated: dict[tuple[Any, ...], Any] = {}

    def layers(self, node: Node, prefix: str, wire: Wire, context: Context) -> Wire:
        frame = context.frame
        if node not in self.counted:
            self.counted.add(node)
            self._require_room(fewest_steps(node, self.blocks, context.scope, self.block_steps), node.head)
        items = [self._read(child, context.scope) for child in list_of(node, context.scope)]
        names = [self._name(*pair, context.scope) for pair in zip(items, default_names(items), strict=True)]
        frame.later = {name: at for name, at in names if at}
        widths = self._output_widths([name for name, _ in names]) if not prefix else {}
        for item, (name, at) in zip(items, names, strict=True):
            if item is None or at is None:
                frame.damaged, wire = True, self._gap(prefix + name)
                continue
            if name in frame.names:
                first = (("first here", frame.names[name].at),)
                self.problems.report(
                    "duplicate-name", f"two things are called `{name}`", at, "rename one", first
                )
                name = f"{name}#{len(frame.names)}"
            inner = (
                context._replace(scope=context.scope.knowing(outputs=widths[name]))
                if name in widths
                else context
            )
            named, before = Named(prefix + name, Wire(prefix + name, None), at), len(self.placer.counts)
            with reporting(self.problems):
                named = self._item(item, prefix + name, at, wire, inner)
            if named.again is None:
                self._gap(named.name)
            self.uses.append(Use(named.name, item.at, named.wire.tensor, sum(self.placer.counts[before:])))
            frame.names[name], wire = named, named.wire
        return wire

    def _gap(self, name: str) -> Wire:
        self.gaps.append(name)
        return Wire(name, None)

    def _read(self, node: Node, scope: Scope) -> Item | None:
        if node.dynamic or node not in self.read:
            with reporting(self.problems):
                self.read[node] = read_item(node, self.blocks, scope)
                return self.read[node]
            return None
        return self.read[node]

    def _name(self, item: Item | None, default: str, scope: Scope) -> tuple[str, Span | None]:
        if item and "name" in item.common:
            with reporting(self.problems):
                name = self._common(item, ("name",), scope).name
                if name is None:
                    return default, item.at
                require_module_name(name, item.common["name"].span)
                return name, item.common["name"].span
            return default, None
        return default, item.at if item else None

    def _output_widths(self, names: list[str]) -> dict[str, int]:
        """With several targets, a layer's `$outputs` is that of the next layer named after one."""
        widths, width = {}, None
        for name in reversed(names):
            if (width := self.widths.get(name, width)) is not None:
                widths[name] = width
        return widths

    def _common(self, item: Item, keys: Sequence[str], scope: Scope) -> Common:
        given = {key: node for key, node in item.common.items() if key in keys}
        return self._validate(Common, given, item, scope) if given else _PLAIN

    def _validate(self, cls: Any, given: dict[str, Node], item: Item, scope: Scope) -> Any:
        key = (cls, *given, *given.values())
        if key not in self.validated or any(node.dynamic for node in given.values()):
            validator = Validator(self.problems, scope)
            self.validated[key] = validator.settings(cls, given, f"`{item.kind}`", item.at, COMMON_KEYS)
        return self.validated[key]

    def _item(self, item: Item, name: str, at: Span, previous: Wire, context: Context) -> Named:
        wires = [previous]
        if "from" in item.common:
            wires = self._sources(item, context)

        def expand(name: str, wires: Sequence[Wire]) -> Named:
            many = "repeat" in item.common or "each" in item.common
            named = (self._copies if many else self._one)(item, name, wires, context)
            named.at, named.again = at, expand
            return named

        return expand(name, wires)

    def _sources(self, item: Item, context: Context) -> list[Wire]:
        written = self._common(item, ("from",), context.scope).sources
        if written is None:
            raise Refusal(
                "invalid-value", "`from` needs a name", at=item.common["from"].head, help="or remove it"
            )
        node = context.scope.evaluate(item.common["from"])
        wires = []
        for each in node.value if node.is_list else [node]:
            wires.append(Wire("", None))
            with reporting(self.problems):
                wires[-1] = context.frame.find(each.value, each.span).wire._replace(at=each.span)
            if not wires[-1].name:
                self._gap(each.value)
        return wires

    def _copies(self, item: Item, name: str, wires: Sequence[Wire], context: Context) -> Named:
        if "repeat" in item.common and "each" in item.common:
            raise Refusal(
                "conflict",
                "`repeat` and `each` do not go together",
                at=item.common["each"].head,
                help="keep one",
            )
        scope = _seeing(context.scope, wires[0])
        columns = columns_of(item, scope) if "each" in item.common else {}
        count = (
            len(next(iter(columns.values()))) if columns else self._common(item, ("repeat",), scope).repeat
        )
        if count is None:
            return self._one(item, name, wires, context)
        if not count:
            self.dormant.item(item, scope)
        if count is UNKNOWN:
            raise Failed
        at = item.common["each" if columns else "repeat"].span
        known = set(keys_of(item.cls) if item.cls else self.blocks[item.kind].parameters)
        named, before = Named(name, wires[0], item.at), self.steps
        for index in range(count):
            copy = (
                with_arguments(item, {key: values[index] for key, values in columns.items()}, known)
                if columns
                else item
            )
            inner = context._replace(scope=scope.knowing(index=index))
            # Only the first input is carried along; each copy reads the others again.
            named.inner[str(index)] = part = self._one(
                copy, f"{name}.{index}", [named.wire, *wires[1:]], inner
            )
            part.again = partial(self._one, copy, context=inner)
            named.wire = part.wire
            if index == 0:
                self._require_room((self.steps - before) * (count - 1), at)
        return named

    def _require_room(self, more: int, at: Span) -> None:
        if self.steps + more > limits.LAYERS:
            message = f"the model expands past the limit of {limits.LAYERS:,} layers and groups"
            self.problems.report("limit", message, at, "repeat less")
            raise TooLarge

    def _one(self, item: Item, name: str, wires: Sequence[Wire], context: Context) -> Named:
        self.steps += 1
        self._require_room(0, item.at)
        scope = _seeing(context.scope, wires[0])
        try:
            is_on = self._common(item, ("when",), scope).when
        except Failed:
            self.dormant.item(item, scope)
            raise
        if not is_on:
            self.dormant.item(item, scope)
            return Named(name, wires[0]._replace(at=None), item.at)
        common = _PLAIN
        with reporting(self.problems):
            common = self._common(item, ("activation", "init", "freeze"), scope)
        inherited = context.inherited
        if common is not _PLAIN:
            inherited = inherited.under(
                common.init, item.common.get("init", Node(None, item.at)).head, common.freeze
            )
        context = Context(scope, context.frame, inherited, context.blocks, context.depth + 1)
        if context.depth > limits.NESTING:
            raise Refusal(
                "limit", f"groups and blocks are nested past the limit of {limits.NESTING}", at=item.at
            )
        first, gaps = len(self.placer.vertices), len(self.gaps)
        named = (
            self._body(item, name, wires, context, common)
            if item.cls
            else self._call(item, name, wires, context)
        )
        if common.activation:
            site = Site(f"{name}_{common.activation.kind}", item.common["activation"].span, {})
            named.wire = self._place(
                site,
                common.activation,
                [named.wire],
                context._replace(inherited=inherited._replace(rules={})),
            )
        if common.freeze and len(self.gaps) == gaps and not self.sharing:
            self._require_frozen(common.freeze, first, item)
        return named

    def _require_frozen(self, freeze: bool | list[str], first: int, item: Item) -> None:
        vertices = list(self.placer.vertices.values())[first:]
        names = [name for vertex in vertices for name in vertex.parameters]
        if not all(vertex.output for vertex in vertices) or freeze is True:
            return
        for pattern in freeze or ():
            if not any(freezes(name, pattern) for name in names):
                help = f"its parameters are {', '.join(list(dict.fromkeys(names))[:12]) or 'none'}"
                self.problems.report(
                    "no-effect", f"`freeze` finds no `{pattern}`", item.common["freeze"].span, help
                )

    def _body(self, item: Item, name: str, wires: Sequence[Wire], context: Context, common: Common) -> Named:
        assert item.cls
        try:
            layer = self._validate(item.cls, item.own, item, context.scope)
        except Failed:
            if not item.cls.keeps_shape:
                raise
            self._gap(name)
            return Named(name, wires[0]._replace(at=None), item.at)
        if isinstance(layer, Reuse):
            return self._reuse(item, layer, name, wires, context, common)
        if isinstance(layer, Sequential | Residual):
            if len(wires) > 1:
                message, help = (
                    f"`{name}` takes 1 input, but gets {len(wires)}",
                    "its layers can name others in their own `from`",
                )
                raise Refusal("input-count", message, at=item.common["from"].span, help=help)
            return self._group(item, layer, name, wires[0]._replace(at=None), context)
        tie = (
            context.frame.find(layer.tie, item.own["tie"].span).name
            if isinstance(layer, Linear) and layer.tie is not None
            else None
        )
        arguments = {key: context.scope.evaluate(node) for key, node in item.own.items()} | item.common
        return Named(
            name, self._place(Site(name, item.at, arguments), layer, wires, context, common, tie), item.at
        )

    def _place(
        self,
        site: Site,
        layer: Layer,
        wires: Sequence[Wire],
        context: Context,
        own: Common | None = None,
        tie: str | None = None,
    ) -> Wire:
        original = self.sharing and self.sharing[1] + site.name.removeprefix(self.sharing[0])
        vertex = self.placer.place(site, layer, wires, original, tie)
        if context.inherited.rules or context.inherited.freeze:
            self.placer.vertices[site.name] = start(vertex, context.inherited, own, self.problems)
        return Wire(site.name, vertex.output)

    def _group(
        self, item: Item, layer: Sequential | Residual, name: str, wire: Wire, context: Context
    ) -> Named:
        frame, self.calls[name] = Frame({}, context.frame), Call(item.kind, {})
        output = self.layers(item.own["layers"], f"{name}.", wire, context._replace(frame=frame))
        if isinstance(layer, Residual):
            if taken := frame.names.get("shortcut") or frame.names.get("add"):
                raise Refusal(
                    "duplicate-name", "`residual` uses this name itself", at=taken.at, help="choose another"
                )
            if layer.shortcut is not None:
                side = Frame({}, context.frame)
                wire = self.layers(layer.shortcut, f"{name}.shortcut.", wire, context._replace(frame=side))
                frame.names["shortcut"] = Named(f"{name}.shortcut", wire, item.at, side.names)
            output = self._place(
                Site(f"{name}.add", item.at, {}), ShortcutSum.model_construct(), [wire, output], context
            )
        return Named(name, output, item.at, frame.names)

    def _reuse(
        self, item: Item, layer: Reuse, name: str, wires: Sequence[Wire], context: Context, common: Common
    ) -> Named:
        at = item.own["layer"].span
        original = context.frame.find(layer.layer, at)
        if common.init or common.freeze is not None:
            message = f"the weights of `{name}` are those of `{layer.layer}`"
            raise Refusal("no-effect", message, at=item.at, help="put `init` and `freeze` on the original")
        if original.again is None:
            if original.wire.tensor is None:
                raise Failed
            raise Refusal(
                "unknown-reference", f"`{layer.layer}` is not a layer", at=at, help="read it with `from`"
            )
        outer = self.sharing, self.problems.context
        self.sharing, self.problems.context = (name, original.name), (("reused here", item.at), *outer[1])
        try:
            with reporting(self.problems):
                return original.again(name, wires)
            raise Failed
        finally:
            self.sharing, self.problems.context = outer

    def _call(self, item: Item, name: str, wires: Sequence[Wire], context: Context) -> Named:
        block = self.blocks[item.kind]
        if item.kind in context.blocks:
            chain = " -> ".join((*context.blocks[context.blocks.index(item.kind) :], item.kind))
            raise Refusal(
                "recursion", f"`{item.kind}` calls itself: {chain}", at=item.at, help="use `repeat` or `each`"
            )
        if len(context.blocks) >= limits.BLOCK_NESTING:
            raise Refusal("limit", f"blocks are nested past the limit of {limits.BLOCK_NESTING}", at=item.at)
        scope = replace(context.scope, parameters=bind(item, block, context.scope, self.problems))
        assert block.layers
        inputs = block.inputs or [INPUT]
        if len(wires) != len(inputs):
            message = f"`{item.kind}` takes {plural(len(inputs), 'input')}, but gets {len(wires)}"
            help = "give `from` one name for each of the block's `inputs`"
            raise Refusal(
                "input-count", message, at=item.common.get("from", Node(None, item.at)).span, help=help
            )
        self.calls[name] = Call(item.kind, {key: node.plain() for key, node in scope.parameters.items()})
        frame = frame_of(
            {
                key: Named(wire.name, wire._replace(at=None), block.at)
                for key, wire in zip(inputs, wires, strict=True)
            }
        )
        inner = Context(scope, frame, context.inherited, (*context.blocks, item.kind), context.depth)
        outer, output = self.problems.context, None
        self.problems.context = ((f"in this call of `{item.kind}`", item.at), *outer)
        with reporting(self.problems):
            output = self.layers(block.layers, f"{name}.", wires[0]._replace(at=None), inner)
        self.problems.context = outer
        return Named(name, output or self._gap(name), item.at, frame.names)


def frame_of(inputs: dict[str, Named]) -> Frame:
    """The frame of a model or a block. A lone input is also called `input`."""
    return Frame(inputs | ({INPUT: next(iter(inputs.values()))} if len(inputs) == 1 else {}))


def _seeing(scope: Scope, wire: Wire) -> Scope:
    shape = wire.tensor.shape if wire.tensor and wire.tensor.rank else (UNKNOWN,)
    return scope.knowing(in_channels=shape[0], in_features=shape[-1])
