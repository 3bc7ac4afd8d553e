"""One visual style, and figures that carry their alt text and caveats into notebooks and the report."""

import base64
import html
import io
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import matplotlib
import seaborn as sns
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text

from kneekit.config.errors import unknown_name
from kneekit.config.files import atomic

VECTOR_FORMATS = ("svg", "pdf")
_CREATOR = "kneekit figure"
COLOURS = sns.color_palette("colorblind")
GRADE_COLOURS = [sns.color_palette("viridis", as_cmap=True)(at) for at in (0.0, 0.27, 0.5, 0.72, 0.93)]


def has_reader() -> bool:
    """Whether a person runs this cell. papermill and nbval tell the kernel that nobody is there to type."""
    from IPython import get_ipython

    kernel = getattr(get_ipython(), "kernel", None)
    return kernel is not None and bool(kernel.get_parent().get("content", {}).get("allow_stdin"))


@dataclass(frozen=True)
class Picture:
    """A finished figure. A notebook shows it when it is a cell's last value."""

    media_type: str
    encoded: str
    alt: str
    figure: Figure = field(compare=False)

    def save(self, path: Path | str) -> None:
        """As a vector file: .svg or .pdf."""
        path = Path(path)
        if (kind := path.suffix[1:].lower()) not in VECTOR_FORMATS:
            raise unknown_name("format of a figure", kind, VECTOR_FORMATS)
        # No date or random id, so that the same figure gives the same file; and fonts that journals accept.
        metadata = {"Creator": _CREATOR, "Date" if kind == "svg" else "CreationDate": None}
        style: Any = {"svg.hashsalt": _CREATOR, "pdf.fonttype": 42, "text.parse_math": False}
        with matplotlib.rc_context(style), atomic(path) as partial:
            self.figure.savefig(partial, format=kind, dpi=300, bbox_inches="tight", metadata=metadata)

    def __repr__(self) -> str:
        return f"[Figure: {self.alt}]"

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        data = {self.media_type: self.encoded}
        # nbconvert takes alt text from the metadata, and JupyterLab only from HTML, which doubles the size.
        if has_reader():
            source = f"data:{self.media_type};base64,{self.encoded}"
            data["text/html"] = f'<img src="{source}" alt="{html.escape(self.alt)}">'
        return data, {self.media_type: {"alt": self.alt}}


def is_a_saved_figure(path: Path) -> bool:
    return _CREATOR.encode() in path.read_bytes()


@contextmanager
def themed() -> Iterator[None]:
    """The kit's style, for as long as one of its figures is drawn. The user's own theme comes back after."""
    style = sns.axes_style("whitegrid") | sns.plotting_context("notebook", font_scale=0.9)
    with matplotlib.rc_context(style | {"axes.prop_cycle": cycler(color=COLOURS), "text.parse_math": False}):
        yield


def canvas(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (7, 3.6), **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as from `plt.subplots`."""
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def picture(figure: Figure, alt: str, note: str = "") -> Picture:
    """Finish a figure. `note` is printed in its corner: pass the run's caveats."""
    if note:
        figure.supxlabel(
            textwrap.fill(note, int(15 * figure.get_figwidth())),
            x=0.99,
            ha="right",
            fontsize="small",
            color="0.3",
            style="italic",
        )
    # Radiographs are a tenth of the size as JPEG; charts stay crisp as PNG.
    kind = "jpeg" if any(axes.images for axes in figure.axes) else "png"
    for text in figure.findobj(Text):
        text.set_parse_math(False)  # A run's name may hold dollar signs.
    for axis in figure.findobj(Axis):
        if axis.get_scale() == "log":  # Its usual labels are formulas, which would now show as their source.
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
    buffer, options = io.BytesIO(), {"quality": 88} if kind == "jpeg" else {}
    with matplotlib.rc_context({"text.parse_math": False}):
        figure.savefig(buffer, format=kind, dpi=90, bbox_inches="tight", pil_kwargs=options)
    return Picture(f"image/{kind}", base64.b64encode(buffer.getvalue()).decode(), alt, figure)
