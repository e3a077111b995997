"""The names that `from`, `reuse`, `tie` and `outputs` can see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from nnspec.diagnostics import Refusal, Span, closest, listing
from nnspec.graph.graph import Wire
from nnspec.spec.validation import Failed


@dataclass(slots=True)
class Named:
    name: str  # dotted, from the top of the model
    wire: Wire
    at: Span
    inner: dict[str, Named] = field(default_factory=dict)
    again: Callable[[str, Sequence[Wire]], Named] | None = (
        None  # expands it anew, under a name, on other inputs
    )


@dataclass(slots=True)
class Frame:
    """One list of layers. A group's frame sees the one around it; a block's does not."""

    names: dict[str, Named]
    outer: Frame | None = None
    later: dict[str, Span] = field(default_factory=dict)  # all names in the list, for a better message
    damaged: bool = False  # an item could not be read, so its name may be missing

    def find(self, path: str, at: Span) -> Named:
        first, *rest = path.split(".")
        frames = self._chain()
        found = next((frame.names[first] for frame in frames if first in frame.names), None)
        visible = [] if found else [name for frame in frames for name in frame.names]
        for step in rest if found else ():
            assert found
            if step not in found.inner and found.wire.tensor is None:
                raise Failed
            visible, first, found = list(found.inner), step, found.inner.get(step)
            if found is None:
                break
        if found:
            return found
        if any(frame.damaged for frame in frames):
            raise Failed
        if place := next((frame.later[path] for frame in frames if path in frame.later), None):
            help, related = "move it up: data flows down the list", (("defined here", place),)
            raise Refusal(
                "unknown-reference", f"`{path}` does not come before this", at=at, help=help, related=related
            )
        help = f"the names here are {listing(reversed(visible))}" if visible else "give the layer a `name`"
        if match := closest(first, visible[-500:]):
            help = f"did you mean `{match}`?"
        raise Refusal("unknown-reference", f"no earlier layer here is called `{path}`", at=at, help=help)

    def _chain(self) -> list[Frame]:
        return [self, *(self.outer._chain() if self.outer else [])]
