"""Writes the README's pictures, from real commands. It needs Chromium."""

import io
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from click.testing import CliRunner
from PIL import Image
from playwright.sync_api import sync_playwright
from rich.console import Console
from rich.text import Text

from nnspec.cli.root import nnspec

PICTURES = Path(__file__).absolute().parent / "pictures"
MISTAKE = """\
model:
  input: [3, 32, 32]
  layers:
    - conv2d: {name: stem, out_channels: 64, kernel_size: 3, padding: 1}
    - conv2d: {name: conv2, out_channels: 128, kernel_size: 3, padding: 1}
    - add: {name: skip, from: [stem, conv2]}
    - BatchNorm2d
"""


def terminal(command):
    """As a page."""
    output = CliRunner().invoke(nnspec, command.split(), color=True).output
    console = Console(record=True, width=116, file=io.StringIO())
    console.print(Text.assemble((f"$ nnspec {command}\n", "bold"), Text.from_ansi(output)))
    style = "margin: 0; padding: 14px; width: fit-content; font: 12px/1.35 monospace; background: #f6f8fa"
    return console.export_html(inline_styles=True, code_format=f'<pre style="{style}">{{code}}</pre>')


def save(name, content):
    Image.open(io.BytesIO(content)).convert("RGB").quantize(96).save(PICTURES / f"{name}.png", optimize=True)


if __name__ == "__main__":
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, chdir(folder), sync_playwright() as playwright:
        shutil.copy(PICTURES.parents[1] / "specs" / "digits_cnn.yaml", folder)
        Path("net.yaml").write_text(MISTAKE)
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 1120, "height": 1500}
        )
        for name, command in (
            ("run", "run digits_cnn.yaml --set train.epochs=5"),
            ("error", "check net.yaml"),
        ):
            tab.set_content(terminal(command))
            save(name, tab.locator("pre").screenshot())
        tab.goto(Path("runs/digits_cnn-001/report.html").absolute().as_uri())
        save("report", tab.screenshot())
