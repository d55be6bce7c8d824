"""Any page as one self-contained HTML document."""

from provfair import __version__
from provfair_cli.render.page import Heading, Line, Page, PageTable, Verbatim
from provfair_cli.report import templates

_KINDS = {Heading: "heading", Line: "line", PageTable: "table", Verbatim: "verbatim"}


def page_html(page: Page) -> str:
    """The first element is its title."""
    elements = [(_KINDS[type(element)], element) for element in page]
    return templates().get_template("page.html").render(elements=elements, version=__version__)
