"""Sphinx's settings for the site, which `python3 run.py docs` builds.

The source folder is the whole clone, so that a link is the same on the site as between the plain files.
"""

import re
import shutil
import sys
from importlib import metadata
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.util import logging

sys.path.insert(0, str(Path(__file__).parent))

project = "nextbest"
release = metadata.version(project)
extensions = ["myst_parser", "sphinx.ext.autodoc", "public"]
root_doc = "README"
include_patterns = ["*.md", "docs/**.md", "docs/api/*.rst", "examples/README.md"]
exclude_patterns = [".*", "build"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
smartquotes = False  # It would turn the two hyphens of an option into a dash.

default_role = "literal"
add_module_names = False
autodoc_inherit_docstrings = False
autodoc_preserve_defaults = True
maximum_signature_line_length = 100
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_math_renderer = "mathml"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = False


def toctree(pages, caption=""):
    lines = ["```{toctree}", ":hidden:", ":glob:", *([f":caption: {caption}"] if caption else []), *pages]
    return "\n\n" + "\n".join(lines) + "\n```\n"


def add_navigation(app, page, source):
    """The sidebar is the README's table of pages, in which a cell in bold begins a group."""
    if page == root_doc:
        for caption, rows in re.findall(r"(?m)^\| \*\*(.+)\*\* \|.*\n((?:\|(?! \*\*).*\n)+)", source[0]):
            pages = re.findall(r"\]\(([\w/-]+)\.md\)", rows)
            source[0] += toctree(["docs/tutorials/*"] if caption == "Tutorials" else pages, caption)
    elif page == "docs/reference":  # Its table of modules leads to pages that only the site has.
        source[0] = re.sub(r"(?m)^\| (`(nextbest.*?)`)", r"| [\1](api/\2.rst)", source[0]) + toctree(
            ["api/*"]
        )


def typeset(writer, node):
    """As MathML, which browsers draw with no script and no network."""
    mathml = convert(node.astext(), display="block" if isinstance(node, nodes.math_block) else "inline")
    if "\\" in mathml:
        logging.getLogger(__name__).warning("Unknown command in %s", node.astext(), location=node)
    writer.body.append(mathml)
    raise nodes.SkipNode


def add_index(app, error):
    if not error:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.add_html_math_renderer("mathml", (typeset, None), (typeset, None))
    app.connect("source-read", add_navigation)
    app.connect("build-finished", add_index)
