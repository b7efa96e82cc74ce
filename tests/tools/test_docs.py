"""The docs' examples are those that the package's test compiles and runs, and their links hold."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOCS = sorted((ROOT / "docs").glob("*.md"))


def unindented(text):
    return re.sub(r"^ +", "", text, flags=re.M)


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "name", ["api", "batchnorm", "c-api", "documents", "quantization", "reduction"]
)
def test_a_page_opens_with_an_example(name):
    opening = (ROOT / f"docs/{name}.md").read_text().partition("\n## ")[0]
    assert re.search(r"^```(cpp|c)$", opening, flags=re.M)


@pytest.mark.parametrize("page", DOCS, ids=lambda page: page.name)
def test_all_code_is_from_the_examples(page):
    examples = [unindented(path.read_text()) for path in (ROOT / "examples").glob("*.c*")]
    for code in re.findall(r"^```(?:cpp|c)\n(.*?)^```", page.read_text(), flags=re.M | re.S):
        assert any(unindented(code) in example for example in examples), code


@pytest.mark.parametrize("page", [*DOCS, *sorted(ROOT.glob("*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"
