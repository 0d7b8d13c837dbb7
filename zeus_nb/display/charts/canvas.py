"""Text and shapes on a page, written out as SVG for browsers and as PDF for LaTeX.

Without the PDF, nbconvert would need Inkscape to export a notebook that holds an SVG.
"""

import unicodedata
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

from zeus_nb.core.wording import printable, text_width
from zeus_nb.display.charts.chart import INK, WIDTH

FONT = "Helvetica,Arial,sans-serif"

Point = tuple[float, float]


@dataclass(frozen=True)
class _Text:
    x: float
    y: float
    words: str
    anchor: float
    size: float
    bold: bool
    angle: int
    colour: str


@dataclass(frozen=True)
class _Shape:
    runs: list[list[Point]]
    colour: str
    stroke: float
    opacity: float


def measure(words: str, size: float = 12) -> float:
    """About how wide a text is in Helvetica. An image cannot measure its own."""
    narrow, broad = sum(map(words.count, "iljtfr.,:;|!'() -/I")), sum(map(words.count, "mwMW%…"))
    return size * (0.55 * text_width(words) - 0.27 * narrow + 0.3 * broad + 0.13 * sum(map(str.isupper, words)))


class Canvas:
    def __init__(self) -> None:
        self.height = 0.0
        self._shapes: list[_Shape] = []
        self._texts: list[_Text] = []

    def text(
        self,
        at: Point,
        words: str,
        anchor: float = 0.5,
        *,
        size: float = 12,
        bold: bool = False,
        angle: int = 0,
        colour: str = INK,
    ) -> None:
        """Write at mid-height of the letters. `anchor` is 0 for text that starts there, and 1 for text that ends."""
        if words.strip():
            self._texts.append(_Text(*at, printable(words), anchor, size, bold, angle, colour))

    def shape(self, runs: Iterable[Iterable[Point]], colour: str, stroke: float = 0, opacity: float = 1) -> None:
        """Lines through each run of points, or with no `stroke` the areas that they enclose. A lone point is a dot."""
        if drawn := [points * 2 if len(points) == 1 else points for points in map(list, runs) if points]:
            self._shapes.append(_Shape(drawn, colour, stroke, round(opacity, 2)))

    def svg(self, title: str) -> str:
        size = f'width="{WIDTH}" height="{self.height:.0f}" viewBox="0 0 {WIDTH} {self.height:.0f}"'
        look = f'font-family="{FONT}" stroke-linecap="round" stroke-linejoin="round"'
        body = "".join([*map(_svg_shape, self._shapes), *map(_svg_text, self._texts)])
        heading = f"<title>{escape(printable(title))}</title>"
        return f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {look}>{heading}{body}</svg>'

    def pdf(self) -> bytes:
        drawing = [f"1 0 0 -1 0 {self.height:.0f} cm 1 J 1 j", *map(_pdf_shape, self._shapes)]
        stream = zlib.compress("\n".join([*drawing, *map(_pdf_text, self._texts)]).encode(), 3)
        opacities = sorted({shape.opacity for shape in self._shapes})
        states = "".join(f"/A{opacity}<</ca {opacity}/CA {opacity}>>" for opacity in opacities)
        fonts = "".join(
            f"/F{bold}<</Type/Font/Subtype/Type1/BaseFont/Helvetica{'-Bold' * bold}/Encoding/WinAnsiEncoding>>"
            for bold in (0, 1)
        )
        page = f"/MediaBox[0 0 {WIDTH} {self.height:.0f}]/Resources<</Font<<{fonts}>>/ExtGState<<{states}>>>>"
        objects = [
            b"<</Type/Catalog/Pages 2 0 R>>",
            b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
            f"<</Type/Page/Parent 2 0 R/Contents 4 0 R{page}>>".encode(),
            b"<</Length %d/Filter/FlateDecode>>stream\n%b\nendstream" % (len(stream), stream),
        ]
        file, index = b"%PDF-1.4\n", b"xref\n0 5\n0000000000 65535 f \n"
        for number, content in enumerate(objects, 1):
            index += b"%010d 00000 n \n" % len(file)
            file += b"%d 0 obj\n%b\nendobj\n" % (number, content)
        return file + index + b"trailer\n<</Size 5/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % len(file)


def _svg_shape(shape: _Shape) -> str:
    path = "".join("M" + " ".join([f"{round(x, 1):g} {round(y, 1):g}" for x, y in run]) for run in shape.runs)
    line = f'fill="none" stroke="{shape.colour}" stroke-width="{shape.stroke}"'
    paint = line if shape.stroke else f'fill="{shape.colour}"'
    opacity = f' opacity="{shape.opacity}"' if shape.opacity < 1 else ""
    return f'<path d="{path}" {paint}{opacity}/>'


def _svg_text(text: _Text) -> str:
    anchor = {0: "start", 0.5: "middle", 1: "end"}[text.anchor]
    look = f'text-anchor="{anchor}" font-size="{text.size}" fill="{text.colour}"' + ' font-weight="bold"' * text.bold
    turned = f' transform="rotate({-text.angle} {text.x:.1f} {text.y:.1f})"' if text.angle else ""
    return f'<text x="{text.x:.1f}" y="{text.y + 0.35 * text.size:.1f}" {look}{turned}>{escape(text.words)}</text>'


def _pdf_shape(shape: _Shape) -> str:
    path = " ".join(f"{x:.1f} {y:.1f} {'l' if n else 'm'}" for run in shape.runs for n, (x, y) in enumerate(run))
    colour = _pdf_colour(shape.colour)
    return f"q /A{shape.opacity} gs {colour} rg {colour} RG {shape.stroke} w {path} {'S' if shape.stroke else 'f'} Q"


def _pdf_text(text: _Text) -> str:
    cos, sin = {0: (1, 0), 45: (0.707, 0.707), 90: (0, 1)}[text.angle]
    place = f"{cos} {-sin} {-sin} {-cos} {text.x:.1f} {text.y:.1f} Tm"
    shift = f"{-text.anchor * measure(text.words, text.size):.1f} {-0.35 * text.size:.1f} Td"
    font = f"{_pdf_colour(text.colour)} rg /F{text.bold:d} {text.size} Tf"
    return f"BT {font} {place} {shift} <{b''.join(map(_pdf_letter, text.words)).hex()}> Tj ET"


def _pdf_letter(letter: str) -> bytes:
    """A PDF's built-in fonts have only Western letters. Others lose their accents, or become question marks."""
    return letter.encode("cp1252", "ignore") or unicodedata.normalize("NFKD", letter)[0].encode("cp1252", "replace")


def _pdf_colour(colour: str) -> str:
    return " ".join(f"{part / 255:.3f}" for part in bytes.fromhex(colour[1:]))
