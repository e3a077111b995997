"""Compile, check and train neural networks written in YAML."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nnspec.version import __version__

if TYPE_CHECKING:
    from nnspec.api import (
        build,
        check,
        cross_validate,
        export,
        find_lr,
        from_module,
        load,
        open_run,
        probe,
        resume,
        run,
        run_seeds,
        sweep,
    )
    from nnspec.catalog.plugins import layer
    from nnspec.diagnostics import RunError, SpecError
    from nnspec.runs.run import Run
    from nnspec.spec.loading import Spec

__all__ = [
    "Run",
    "RunError",
    "Spec",
    "SpecError",
    "__version__",
    "build",
    "check",
    "cross_validate",
    "export",
    "find_lr",
    "from_module",
    "layer",
    "load",
    "open_run",
    "probe",
    "resume",
    "run",
    "run_seeds",
    "sweep",
]
_HOMES = {
    "Run": "runs.run",
    "RunError": "diagnostics",
    "Spec": "spec.loading",
    "SpecError": "diagnostics",
    "layer": "catalog.plugins",
}


def __getattr__(name: str) -> Any:
    """Names load on first use, so that `nnspec --help` pays for none of them."""
    if name not in __all__:
        raise AttributeError(f"module 'nnspec' has no attribute {name!r}")
    return getattr(import_module(f"nnspec.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return list(__all__)
