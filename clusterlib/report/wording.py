"""Numbers and names as a reader sees them."""

import html

import numpy as np

_SYMBOLS = {"metre": "m", "centimetre": "cm", "millimetre": "mm", "kilometre": "km", "inch": "in"}
_SYMBOLS |= {"foot": "ft", "US survey foot": "US ft"}
_LONGEST_TEXT = 600


def symbol(unit: str) -> str:
    return _SYMBOLS.get(unit, unit)


def percent(part: float, whole: float = 1) -> str:
    """Never rounded to none or all."""
    share = part / whole if whole else 0
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.0%}" if share in (0, 1) or 0.1 <= share <= 0.99 else f"{share:.1%}"


def number(value: float) -> str:
    """Three digits or more, with an exponent only for extremes."""
    if isinstance(value, int | np.integer) or 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.3g}" if abs(value) < 999.5 or abs(value) >= 1e12 else f"{value:,.0f}"


def shortened(text: str, most: int = _LONGEST_TEXT) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def plot_text(text: str, in_3d: bool = False) -> str:
    """Plotly reads tags and links in every title. Its 3D knows no escapes, and gets a bracket that looks alike."""
    text = shortened(text, 60)
    return text.replace("<", "\u2039") if in_3d else html.escape(text, quote=False)
