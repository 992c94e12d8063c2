"""Check the manual's Python, and the examples, as a user's own mypy would: `python .ci/manual_types.py`."""

import sys
import textwrap
from pathlib import Path
from tempfile import TemporaryDirectory

from mypy import api

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from tests.test_docs import BLOCK, PAGES  # noqa: E402

OPTIONS = ["--config-file=", "--check-untyped-defs", "--ignore-missing-imports", "--cache-dir=build/mypy"]

with TemporaryDirectory() as folder:
    for page in PAGES:
        # Each block keeps its line numbers, so that an error points into the page.
        text, code = page.read_text(encoding="utf-8"), ""
        for block in BLOCK.finditer(text):
            code += "\n" * (text.count("\n", 0, block.start(2)) - code.count("\n")) + textwrap.dedent(
                block[2]
            )
        Path(folder, f"page_{page.stem.replace('-', '_')}.py").write_text(code, encoding="utf-8")
    report, errors, status = api.run([*OPTIONS, folder, *map(str, ROOT.glob("examples/*.py"))])
print(report + errors, end="")
sys.exit(status)
