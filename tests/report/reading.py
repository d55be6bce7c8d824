"""A report as its reader sees it: text, tables, and charts read off their own axes."""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser

import numpy as np


@dataclass
class Node:
    tag: str
    attributes: dict
    children: list = field(default_factory=list)

    def all(self, name):
        """The descendants with this tag or class."""
        found = []
        for child in self.children:
            if isinstance(child, Node):
                found += [child] * (name in (child.tag, *child.attributes.get("class", "").split()))
                found += child.all(name)
        return found

    def texts(self, name):
        return [node.text for node in self.all(name)]

    @property
    def text(self):
        return " ".join(" ".join(getattr(child, "text", child) for child in self.children).split())

    @property
    def lines(self):
        return self.texts("p")

    @property
    def rows(self):
        return [row.texts("td") for row in self.all("tr") if row.all("td")]

    @property
    def offset(self):
        """Where its style puts it or ends it, in percent of the plot."""
        return float(re.search(r"[\d.]+", self.attributes["style"])[0])


class Report(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self._open = [Node("", {})]
        self.html = path.read_text()
        self.feed(self.html)
        (self.main,), (self.appendix,) = (self._open[0].all(tag) for tag in ("main", "aside"))
        (self.verdict,) = self.main.all("verdict")

    def handle_starttag(self, tag, attributes):
        node = Node(tag, dict(attributes))
        self._open[-1].children.append(node)
        if tag not in ("meta", "link"):
            self._open.append(node)

    def handle_endtag(self, tag):
        assert self._open.pop().tag == tag

    def handle_data(self, text):
        self._open[-1].children.append(text)

    def section(self, title):
        (found,) = (section for section in self.main.all("section") if title in section.texts("h2")[0])
        return found


def percent(text):
    return float(text.removesuffix("%"))


def scale(axis):
    """From an offset to the percentage that the axis's labels give it. They must be even, and from zero."""
    offsets, labels = zip(*((tick.offset, percent(tick.text)) for tick in axis.all("tick")), strict=True)
    assert (offsets[0], labels[0], offsets[-1]) == (0, 0, 100)
    assert np.allclose(np.array(offsets) * labels[-1] / 100, labels, atol=labels[-1] / 1000)
    return lambda offset: offset * labels[-1] / 100


def read_off(figure, kind):
    """Where each "bar" ends, or each "target" stands."""
    at = scale(figure.all("across")[0])
    return [at(mark.offset) for mark in figure.all(kind)]


def curves(figure):
    """Each line by its label, as stretches of points: the offset across, and the percentage up."""
    at = scale(figure.all("up")[0])

    def points(stretch):
        return [(float(x), at(100 - float(y))) for x, y in (point.split() for point in stretch.split("L"))]

    paths = [curve.attributes["d"].split("M")[1:] for curve in reversed(figure.all("curve"))]
    return {label: list(map(points, path)) for label, path in zip(figure.texts("li"), paths, strict=True)}
