import re
import runpy
import shlex

import pytest
from support import ROOT, cli, codes, write

import nnspec
from nnspec.catalog import limits

PAGES = {
    path.name: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def examples(language):
    found = [
        (name, code)
        for name, page in PAGES.items()
        for code in re.findall(rf"(?s)```{language}\n(.*?)```", page)
    ]
    return pytest.mark.parametrize("code", [code for _, code in found], ids=[name for name, _ in found])


@examples("yaml")
def test_specs(code):
    rows = "".join(f"{n % 2},{n * 1.5},{n % 9},r{n % 3},s{n % 4},all is {n % 5} well\n" for n in range(50))
    write("shops.csv", f"left,total,age,region,shop_id,review\n{rows}")
    assert codes(code) == []
    if "data:" in code:
        assert nnspec.run("spec.yaml", {"train.epochs": 1}).record["status"] == "finished"
    else:
        assert cli("summary", "spec.yaml").exit_code == 0


@examples("python")
def test_programs(code):
    assert "assert" in code
    exec(code, {"__name__": "example"})


def test_the_reference_is_current():
    assert runpy.run_path(str(ROOT / "docs" / "reference.py"))["text"]() == PAGES["reference.md"], (
        "run `make generated`"
    )


def test_the_limits_are_stated():
    for name, value in vars(limits).items():
        assert (
            not name.isupper()
            or f"{value:,}" in PAGES["language.md"]
            or f"2^{value.bit_length()} - 1" in PAGES["language.md"]
        )


def test_links_lead_somewhere():
    for name, page in PAGES.items():
        for target in re.findall(r"\]\((?!http)([^)#]+)", page):
            assert ((ROOT if name == "README.md" else ROOT / "docs") / target).exists(), (name, target)


def test_the_tutorial_runs_as_written():
    page = PAGES["tutorial.md"]
    write("digits.yaml", re.search(r"(?s)```yaml\n(.*?)```", page)[1])
    for line in re.findall(r"(?m)^nnspec (.*)", page):
        assert cli(*shlex.split(line, comments=True)).exit_code == 2 * ("exits with 2" in line), line
