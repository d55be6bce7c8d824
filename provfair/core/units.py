"""One unit for each quantity that a person reads: shares in percent, and gaps in percentage points."""

from collections.abc import Sequence
from dataclasses import dataclass

MISSING = "–"
_MOST_EXTRA_PLACES = 8


@dataclass(frozen=True)
class Unit:
    scale: int
    places: int
    symbol: str = ""

    def figure(self, value: float, signed: bool = False, extra: int = 0) -> str:
        """Without the symbol, and with `extra` decimal places."""
        if isinstance(value, int) and self.scale == 1:
            return f"{value:+,}" if signed and value else f"{value:,}"
        value, places = value * self.scale, self.places + extra
        return f"{value:{'+' if signed and round(value, places) else ''}z,.{places}f}"

    def text(self, value: float | None, signed: bool = False, extra: int = 0) -> str:
        """
        >>> PERCENT.text(0.0555), POINTS.text(-0.0243, signed=True), PLAIN.text(0.12), PLAIN.text(1200)
        ('5.55%', '-2.43 pp', '0.1200', '1,200')
        """
        return MISSING if value is None else self.figure(value, signed, extra) + self.symbol

    @property
    def of_change(self) -> "Unit":
        return POINTS if self is PERCENT else self

    def places_to_tell(self, value: float, other: float) -> int:
        """The extra places that it takes for two values to read differently, if they differ."""
        places = range(_MOST_EXTRA_PLACES + 1)
        return next((n for n in places if self.figure(value, extra=n) != self.figure(other, extra=n)), 0)

    def places_to_exclude_zero(self, value: float, ends: Sequence[float]) -> int:
        """The extra places that it takes for an interval that excludes 0 to be read so.

        >>> PLAIN.places_to_exclude_zero(-0.00052, (-0.00101, -0.00003))
        1
        """

        def reads_so(extra: int) -> bool:
            text = self.interval(value, ends, extra)
            if text.startswith("±"):
                return text[1:] != self.figure(abs(value), extra=extra)
            return self.figure(min(map(abs, ends)), extra=extra) != self.figure(0.0, extra=extra)

        return next(filter(reads_so, range(_MOST_EXTRA_PLACES)), _MOST_EXTRA_PLACES)

    def interval(self, value: float, ends: Sequence[float] | None, extra: int = 0) -> str:
        """A margin where it is the same on both sides, and otherwise the two ends.

        >>> POINTS.interval(0.02, (0.019, 0.021)), POINTS.interval(-0.02, (-0.021, -0.001))
        ('±0.10', '[-2.10, -0.10]')
        """
        if ends is None:
            return ""
        below, above = (
            self.figure(float(margin), extra=extra) for margin in (value - ends[0], ends[1] - value)
        )
        if below == above:
            return f"±{above}"
        return f"[{', '.join(self.figure(float(end), extra=extra) for end in ends)}]"


PERCENT, POINTS, PLAIN = Unit(100, 2, "%"), Unit(100, 2, " pp"), Unit(1, 4)


def share(value: float | None) -> str:
    """A share as a percentage, which reads as 0 only if it is.

    >>> share(0.0555), share(0.00002), share(0), share(1e-9)
    ('5.55%', '0.002%', '0.00%', '<0.0001%')
    """
    if value and 0 < value < 5e-7:
        return "<0.0001%"
    return PERCENT.text(value, extra=PERCENT.places_to_tell(value or 0, 0))


def share_range(low: float, high: float) -> str:
    """
    >>> share_range(0.3, 1), share_range(0, 0.3), share_range(0.1, 0.3), share_range(0.3, 0.3)
    ('≥ 30.00%', '≤ 30.00%', '10.00–30.00%', '30.00%')
    """
    if share(low) == share(high):
        return share(low)
    return (
        f"≥ {share(low)}"
        if high >= 1
        else f"≤ {share(high)}"
        if low <= 0
        else f"{share(low)[:-1]}–{share(high)}"
    )


def in_words(text: str) -> str:
    """For a sentence.

    >>> in_words(POINTS.text(0.01))
    '1.00 percentage points'
    """
    return text.replace(POINTS.symbol, " percentage points").replace("≥", "at least").replace("≤", "at most")
