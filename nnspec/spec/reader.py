"""YAML text to nodes. Only the parser's events are used, so no tag ever constructs anything."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from nnspec.catalog import limits
from nnspec.diagnostics import Problems, Refusal, Source, Span
from nnspec.diagnostics.text import decode
from nnspec.spec.nodes import Node
from nnspec.spec.scalars import read_scalar

_PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq")}
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")


def read_file(path: Path, extended_at: Span | None = None) -> Source:
    try:
        with path.open("rb") as file:
            content = file.read(limits.FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Refusal("unreadable-file", f"cannot read `{path}`: {cause}", at=extended_at) from None
    if len(content) > limits.FILE_BYTES:
        raise Refusal("limit", f"`{path}` is past the limit of {limits.FILE_BYTES:,} bytes", at=extended_at)
    return Source(str(path), decode(content, path), path.absolute().parent, extended_at)


def parse(source: Source, problems: Problems, text: str | None = None) -> Node:
    """Mistakes that leave the text readable go to `problems`; the others are raised."""
    try:
        return _Composer(source, problems, source.text if text is None else text).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(source, error) from None
    except yaml.YAMLError, UnicodeError:
        found = re.search(r"[^\t\n\r\x20-\x7e\x85\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]", source.text)
        before = source.text[: found.start() if found else 0]
        place = _point(source, before.count("\n"), len(before) - before.rfind("\n") - 1)
        raise Refusal(
            "yaml-syntax", "a control character cannot be in YAML", at=place, help="delete it"
        ) from None


class _Composer:
    def __init__(self, source: Source, problems: Problems, text: str) -> None:
        self.source, self.problems = source, problems
        text = re.sub("[\x85\u2028\u2029]", " ", text)  # only YAML 1.1 ends a line at these
        self.events: Iterator[Any] = yaml.parse(text, Loader=yaml.CSafeLoader)
        self.anchors: dict[str, Node] = {}
        self.count = 0

        # Counting in C refuses a huge text long before building its nodes would.
        if len(text) > limits.VALUES and yaml.CSafeLoader(text).raw_parse() > limits.VALUES:
            raise Refusal(
                "limit",
                f"the spec is past the limit of {limits.VALUES:,} values and brackets",
                at=_point(source, 0, 0),
            )

    def document(self) -> Node:
        root = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self.node(next(self.events), 0, flow=False)
                if root and node.value is not None:
                    help = "remove the `---`, or put each spec in its own file"
                    raise Refusal(
                        "yaml-syntax", "a second document starts here", at=self.span(event), help=help
                    )
                root = root or node
        return root or Node(None, _point(self.source, 0, 0))

    def span(self, event: Any, last: Any = None) -> Span:
        start, end = event.start_mark, (last or event).end_mark
        return Span(self.source, start.line + 1, start.column + 1, end.line + 1, end.column + 1)

    def node(self, event: Any, depth: int, flow: bool, key: Span | None = None) -> Node:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                message = f"no finished `&{event.anchor}` comes before `*{event.anchor}`"
                help = "put text that starts with `*` in quotes"
                raise Refusal("yaml-syntax", message, at=self.span(event), help=help)
            node = self.anchors[event.anchor].keyed(key)
            self.spend(event, node.size, depth + node.depth)
            return node
        self.spend(event, 1, depth)
        if event.tag and event.tag != "!" and event.tag not in _PLAIN_TAGS:
            message = (
                f"a spec holds plain values, "
                f"so the tag `{event.tag.replace('tag:yaml.org,2002:', '!!')}` is refused"
            )
            raise Refusal(
                "yaml-syntax", message, at=self.span(event), help="to use your own code, see `--plugin`"
            )
        if isinstance(event, yaml.ScalarEvent):
            node = self.scalar(event, flow, key)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = []
            while not isinstance(item := next(self.events), yaml.SequenceEndEvent):
                items.append(self.node(item, depth + 1, bool(event.flow_style)))
            node = Node(None, self.span(event, item), key).holding(items)
        else:
            node = self.mapping(event, depth, key)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def spend(self, event: Any, values: int, depth: int) -> None:
        self.count += values
        if self.count > limits.VALUES:
            message = f"the spec is past the limit of {limits.VALUES:,} values, with its aliases expanded"
            raise Refusal("limit", message, at=self.span(event))
        if depth > limits.NESTING:
            raise Refusal(
                "limit", f"this is nested past the limit of {limits.NESTING} levels", at=self.span(event)
            )

    def scalar(self, event: Any, flow: bool, key: Span | None) -> Node:
        text, span = event.value, self.span(event)
        if event.style or event.tag in _TEXT_TAGS:
            return Node(text, span, key, dynamic="$" in text)
        if flow and text.count("(") > text.count(")"):
            if text.startswith("(") and "$" not in text:
                raise Refusal(
                    "yaml-syntax", "YAML has no tuples", at=span, help="write a list, such as `[3, 3]`"
                )
            message = "inside `{}` or `[]`, a comma ends the value"
            raise Refusal("yaml-syntax", message, at=span, help='put it in quotes, as in `"max(8, $c)"`')
        return Node(read_scalar(text), span, key, dynamic="$" in text)

    def mapping(self, start: Any, depth: int, key: Span | None) -> Node:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            at = self.span(event)
            if not isinstance(event, yaml.ScalarEvent):
                raise Refusal("yaml-syntax", "a key must be a name", at=at, help="remove the extra brackets")
            name, plain = event.value, not event.style
            self.node(event, depth, flow=False)
            value = self.node(next(self.events), depth + 1, start.flow_style, at)
            if plain and value.value is None and start.flow_style and ":" in name:
                help = f"write `{name.replace(':', ': ', 1)}`"
                raise Refusal("yaml-syntax", "a colon needs a space after it", at=at, help=help)
            if plain and name == "<<":
                for other in value.value if value.is_list else [value]:
                    if not other.is_mapping:
                        raise Refusal("yaml-syntax", "`<<` merges mappings only", at=other.span)
                    merged = other.value | merged
            elif name in own:
                help = "remove one; if they are two layers, start each with `-`"
                first = (("first here", own[name].head),)
                self.problems.report("duplicate-key", f"`{name}` is given twice", at, help, first)
            else:
                own[name] = value
        return Node(None, self.span(start, event), key).holding(merged | own)


def _syntax_error(source: Source, error: yaml.MarkedYAMLError) -> Refusal:
    mark = error.problem_mark
    assert mark
    line = source.lines[mark.line] if mark.line < len(source.lines) else ""
    place = _point(source, mark.line, mark.column)
    if "nest" in (error.problem or ""):  # libyaml looks ahead, so its own limit can come first
        return Refusal("limit", f"this is nested past the limit of {limits.NESTING} levels", at=place)
    indent = line[: len(line) - len(line.lstrip())]
    if "\t" in indent or line[mark.column : mark.column + 1] == "\t":
        return Refusal("yaml-syntax", "YAML cannot be indented with tabs", at=place, help="use spaces")
    if braced := re.search(r"\$\{(\w+)\}", line):
        place = _point(source, mark.line, braced.start())
        return Refusal("yaml-syntax", "a variable takes no braces", at=place, help=f"write `${braced[1]}`")
    start, help = error.context_mark, "check the indentation, and that every `:` and `-` has a space after it"
    if "flow" in (error.context or ""):
        help = "close the bracket, and separate its items with commas"
    elif "quoted" in (error.context or ""):
        help = "close the quotes; a Windows path goes in single quotes"
    elif "mapping values" in (error.problem or ""):
        help = (
            "check the indentation; a layer with arguments ends in `:`, and text that holds `: ` needs quotes"
        )
    related = (
        [("inside this", _point(source, start.line, start.column))]
        if start and start.line != mark.line
        else []
    )
    return Refusal(
        "yaml-syntax", f"this is not YAML: {error.problem}", at=place, help=help, related=tuple(related)
    )


def _point(source: Source, line: int, column: int) -> Span:
    return Span(source, line + 1, column + 1, line + 1, column + 2)
