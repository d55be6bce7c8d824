"""Sphinx settings for `make docs`.

The source folder is the repository's root, so that links to the README and the examples work on the site as
they do in plain Markdown.
"""

import re
from pathlib import Path

from provfair import __version__

project = "provfair"
release = __version__
extensions = ["myst_parser"]

root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "examples/README.md"]
# Without this, Sphinx would walk through the virtual environments in the root.
exclude_patterns = [".*", "demo", "site"]
myst_heading_anchors = 4
highlight_language = "none"
# Smart quotes would turn the two hyphens of an option into a dash.
smartquotes = False

html_theme = "furo"
html_title = f"provfair {release}"
html_show_copyright = False
html_copy_source = False
html_use_index = False


def add_navigation(app, docname, source):
    """Make the sidebar from the index's headings and links, so that the index stays plain Markdown."""
    if docname != root_doc:
        return
    for section in source[0].split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        links = re.findall(r"\[([^]]+)\]\(([^)]+)\.md\)", section)
        entries = "".join(f"{title} <{page}>\n" for title, page in links)
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n"


def add_front_page(app, exception):
    """Send a visitor from the top of the site to the index."""
    if exception is None:
        redirect = f'<!doctype html><meta http-equiv="refresh" content="0; url={root_doc}.html">\n'
        Path(app.outdir, "index.html").write_text(redirect)


def setup(app):
    app.connect("source-read", add_navigation)
    app.connect("build-finished", add_front_page)
