"""The top view as PNG files."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from clusterlib.report.colours import Colouring, as_rgb
from clusterlib.report.raster import Raster
from clusterlib.report.wording import symbol

if TYPE_CHECKING:
    from PIL.Image import Image

LARGEST_PREVIEW_BYTES = 300_000
_PREVIEW_SIDE, _CAPTION_HEIGHT, _NARROWEST_PREVIEW = 1000, 44, 560
_SHADES = 12
_PAPER, _INK = 255, 254


def paint(raster: Raster, colourings: Sequence[Colouring]) -> list["Image"]:
    from PIL import Image

    raster = raster.filled
    marks, empty = raster.marks(), raster.keys == 0
    shades = np.clip(raster.light * _SHADES, 0, _SHADES - 1).astype(np.uint8)
    images = []
    for colouring in colourings:
        indices = colouring.choose(marks) * np.uint8(_SHADES) + shades
        indices[empty] = _PAPER
        images.append(Image.fromarray(indices))
        images[-1].putpalette(_palette(colouring.colours))
    return images


def png(image: "Image") -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=3)
    return file.getvalue()


def preview(raster: Raster, colouring: Colouring, caption: str) -> bytes:
    """The top view over a caption and a scale bar, as fine as its size allows."""
    side = _PREVIEW_SIDE
    while max(raster.keys.shape) > 1.5 * side:
        raster = raster.halved()
    while len(content := png(_captioned(raster, colouring, caption, side))) > LARGEST_PREVIEW_BYTES:
        raster = raster.halved()
    return content


def _captioned(raster: Raster, colouring: Colouring, caption: str, side: int) -> "Image":
    from PIL import Image, ImageDraw, ImageFont

    (view,) = paint(raster, [colouring])
    # By a whole factor, which keeps the pixels even.
    factor = max(round(side / max(view.size)), 1)
    view = view.resize((view.width * factor, view.height * factor), Image.Resampling.NEAREST)
    page = Image.new("P", (max(view.width, _NARROWEST_PREVIEW), view.height + _CAPTION_HEIGHT), _PAPER)
    page.putpalette(_palette(colouring.colours))
    page.paste(view, ((page.width - view.width) // 2, 0))
    pen, font, middle = ImageDraw.Draw(page), ImageFont.load_default(17), view.height + _CAPTION_HEIGHT // 2
    pen.text((16, middle), caption, _INK, font, "lm")
    if unit := raster.window.unit:
        pixel = raster.window.lengths[0] / view.width
        power = 10 ** np.floor(np.log10(140 * pixel))
        length = max(step * power for step in (1, 2, 5) if step == 1 or step * power <= 140 * pixel)
        left, right = page.width - 16 - round(length / pixel), page.width - 16
        pen.line([(left, middle - 5), (left, middle + 4), (right, middle + 4), (right, middle - 5)], _INK, 2)
        pen.text((left - 8, middle), f"{length:,g} {symbol(unit)}", _INK, font, "rm")
    return page


def _palette(colours: Sequence[str]) -> bytes:
    """Shade 9 of 12 is the colour itself."""
    plain = as_rgb(colours).astype(float)[:, None]
    change = (np.arange(_SHADES) - 9)[:, None] / 9
    shaded = np.where(change < 0, plain * (1 + 0.8 * change), plain + (255 - plain) * change)
    palette = np.full((256, 3), 255, np.uint8)
    palette[: len(colours) * _SHADES], palette[_INK] = shaded.reshape(-1, 3), (40, 48, 60)
    return palette.tobytes()
