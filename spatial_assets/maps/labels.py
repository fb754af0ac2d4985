"""Text on a map. A label is placed only where all of it shows and it covers no other label."""

from html import escape

from spatial_assets.maps.views import HEIGHT, WIDTH

INK = "#33404d"
SIZE = 11
# The reader's font is not known, so every letter is taken to be as wide as a wide font's.
LETTER_WIDTH = 0.66
MARGIN = 3


def text_width(text: str, size: float = SIZE) -> float:
    """Return a generous estimate of the text's width, in map units."""
    return (
        sum(1.0 if letter in "MWmw" or ord(letter) > 0x2E7F else LETTER_WIDTH for letter in text)
        * size
    )


def text(x: float, y: float, words: str, size: float = SIZE, style: str = "") -> str:
    """Return an SVG `<text>` element with the words escaped. `style` is further attributes."""
    return f'<text x="{x:.1f}" y="{y:.1f}" font-size="{size}" {style}>{escape(words)}</text>'


class Labels:
    """The labels of one map. Where two would overlap, the one that is added first stays."""

    def __init__(self) -> None:
        self._taken: list[tuple[float, float, float, float]] = []
        self._texts: list[str] = []

    def reserve(self, left: float, top: float, right: float, bottom: float) -> None:
        """Keep later labels out of this box, which is in map units."""
        self._taken.append((left, top, right, bottom))

    def add(
        self, x: float, y: float, words: str, anchor: str = "start", size: float = SIZE
    ) -> bool:
        """Place a label if there is room for it, and return whether there was.

        `y` is its baseline. `anchor` says which part of it is at `x`: "start", "middle" or "end".
        """
        width = text_width(words, size)
        left = x - width * {"start": 0, "middle": 0.5, "end": 1}[anchor]
        top, right, bottom = y - size, left + width, y + size / 3
        if min(left, top, WIDTH - right, HEIGHT - bottom) < MARGIN or any(
            left < r and right > lf and top < b and bottom > t for lf, t, r, b in self._taken
        ):
            return False
        self.reserve(left, top, right, bottom)
        self._texts.append(text(x, y, words, size, f'text-anchor="{anchor}"'))
        return True

    def svg(self) -> str:
        """Return the SVG of all the labels that were placed, each with a white halo."""
        halo = 'stroke="#fff" stroke-opacity=".8" stroke-width="2.5" paint-order="stroke"'
        return f'<g fill="{INK}" {halo}>{"".join(self._texts)}</g>'
