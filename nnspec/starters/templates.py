"""The shipped specs."""

import re
from pathlib import Path

from nnspec.diagnostics import Refusal, suggest

# A wheel has `specs` and `schema` beside this file; a checkout has them at its top.
_HERE = Path(__file__).parent
_ROOT = _HERE if (_HERE / "specs").is_dir() else _HERE.parents[1]
MODELINE = f"# yaml-language-server: $schema={(_ROOT / 'schema' / 'nnspec.schema.json').as_uri()}\n"


def templates() -> dict[str, str]:
    """Each name with its description."""
    texts = {path.stem: path.read_text(encoding="utf-8") for path in sorted((_ROOT / "specs").glob("*.yaml"))}
    return {name: re.findall(r"^description: (.*)", text, re.MULTILINE)[0] for name, text in texts.items()}


def template_text(name: str) -> str:
    known, name = templates(), name.removesuffix(".yaml")
    if name not in known:
        raise Refusal("unknown-name", f"there is no template `{name}`", help=suggest(name, known))
    return MODELINE + (_ROOT / "specs" / f"{name}.yaml").read_text(encoding="utf-8").partition("\n")[2]
