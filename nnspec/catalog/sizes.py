"""Sizes that may not be known yet."""

from collections.abc import Iterable

Shape = tuple[int, ...]


class _Unknown(int):
    """A size that only the data or torch can tell.

    Arithmetic on it stays unknown, and it is neither true nor less or greater than anything. So a
    shape rule is written for known sizes, and a check such as `if size < 1` waits by itself.
    """

    def _absorb(self, other: object = None) -> int:
        return self

    def _undecided(self, other: object = None) -> bool:
        return False

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _absorb
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _absorb
    __lt__ = __le__ = __gt__ = __ge__ = __bool__ = _undecided

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        return "?"

    def __format__(self, format_spec: str) -> str:
        return "?"


UNKNOWN: int = _Unknown(1)


def known(sizes: Iterable[object]) -> bool:
    return all(size is not UNKNOWN for size in sizes)


def differ(left: int, right: int) -> bool:
    """Whether two sizes are known to be different."""
    return left < right or left > right


def shapes_differ(left: Shape, right: Shape) -> bool:
    return len(left) != len(right) or any(map(differ, left, right, strict=True))


def show(shape: Iterable[int]) -> str:
    return str(list(shape))
