"""Write the tutorials from their scripts in examples/: `python -m docs.tutorials.build [PAGE ...]`.

A script is a row of cells in the percent format of notebooks: `# %%` begins code, and `# %% [markdown]`
begins prose. A page has both, with what each cell printed. The prose shows the pictures that the code saves.
"""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any, NamedTuple

from PIL import Image

FOLDER = Path(__file__).resolve().parent
PAGES = ("thompson", "composite", "ucb", "preferences", "custom-gp")
CELL = re.compile(r"(?ms)^# %%( \[markdown\])?\n(.*?)(?=^# %%|\Z)")
OUTPUT = re.compile(r"(?ms)\n^```text\n.*?^```\n")
# Enough for smooth lines and overlapping bands, in a third of the bytes of full colour.
COLOURS = 256


class Cell(NamedTuple):
    is_prose: bool
    text: str
    lines_before: int


def script(page: str) -> Path:
    return FOLDER.parents[1] / "examples" / f"{page.replace('-', '_')}.py"


def cells(page: str) -> Iterator[Cell]:
    source = script(page).read_text(encoding="utf-8")
    for found in CELL.finditer(source):
        text = re.sub(r"(?m)^# ?", "", found[2]) if found[1] else found[2]
        yield Cell(bool(found[1]), text.rstrip(), source.count("\n", 0, found.start(2)))


@contextmanager
def in_scratch_folder() -> Iterator[None]:
    """The scripts save their pictures in the working folder."""
    with TemporaryDirectory() as scratch, chdir(scratch):
        yield


def run(page: str, *, until: str | None = None, **sizes: int) -> tuple[Any, dict[Cell, str]]:
    """Run the script in the working folder. Gives it as a module, and what each cell printed.

    It stops once the name `until` is defined. `sizes` replace constants, from the next cell on.
    """
    module, printed = ModuleType(f"tutorial {page}"), {}
    sys.modules[module.__name__] = module  # A dataclass looks its module up.
    for cell in (each for each in cells(page) if not each.is_prose):
        with redirect_stdout(io.StringIO()) as output:
            exec(compile("\n" * cell.lines_before + cell.text, script(page), "exec"), vars(module))
        printed[cell] = output.getvalue()
        vars(module).update({name: size for name, size in sizes.items() if name in vars(module)})
        if until in vars(module):
            break
    return module, printed


def markdown(page: str, printed: dict[Cell, str]) -> str:
    name = script(page).name
    blocks = []
    for cell in cells(page):
        blocks.append(cell.text if cell.is_prose else f"```python\n{cell.text}\n```")
        if output := printed.get(cell):
            blocks.append(f"```text\n{output.rstrip()}\n```")
    blocks.append(f"This page is made from [examples/{name}](../../examples/{name}), which runs by itself.")
    return "\n\n".join(blocks) + "\n"


def write(page: str) -> None:
    with in_scratch_folder():
        _, printed = run(page)
        for picture in Path().glob("*.png"):
            with Image.open(picture) as image:
                small = image.convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE)
            small.save(FOLDER / "images" / picture.name, optimize=True)
    (FOLDER / f"{page}.md").write_text(markdown(page, printed), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PAGES):
        sys.exit(f"There is no tutorial {unknown.pop()!r}. Choose from {', '.join(PAGES)}.")
    for each in sys.argv[1:] or PAGES:
        write(each)
