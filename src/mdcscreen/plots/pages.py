"""Rendering of the self-contained HTML reports: templates, embedded figures and the Python call."""

import base64
import io
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mdcscreen.errors import import_optional_dependency
from mdcscreen.results.output.files import open_atomic_writer
from mdcscreen.results.output.text import escape_control_characters, truncate_name
from mdcscreen.stats.cutoffs import CutoffRule, InModel, TopK
from mdcscreen.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_TABLE_ROWS = 500
# A vector marker takes about 170 bytes, so the markers of a figure with more are rasterized.
MAX_FIGURE_VECTOR_POINTS = 2_500
# Text is not converted to paths, so that the browser finds a font for any script. The fixed salt
# makes the SVG identifiers reproducible.
REPORT_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "mdcscreen", "font.size": 10}
# Matplotlib's settings are global, so only one thread at a time may override them.
_style_lock = threading.Lock()


def write_page(
    template_name: str, result: Any, path: str | os.PathLike[str], command: str, **variables: Any
) -> None:
    """Render one of this package's templates to `path`. The page quotes `command`."""
    jinja = import_optional_dependency("jinja2", "plot")
    loader = jinja.FunctionLoader(lambda name: (files(__package__) / name).read_text("utf-8"))
    environment = jinja.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters["truncate_name"] = truncate_name
    file_names = [Path(input_path).name for input_path in result.reading.files]
    page = environment.get_template(template_name).render(
        result=result, files=file_names, command=command, version=__version__, **variables
    )
    with open_atomic_writer(path) as file:
        file.write(page)


def format_command(result: Any, command: str | None, call_prefix: str = "screen(X, y") -> str:
    """Escape `command`, or if it is None, format the Python call that reproduces `result`.

    In the call, each data argument is a variable with the parameter's name.
    """
    if command is not None:
        return escape_control_characters(command)
    settings = result.settings
    arguments = {
        "method": repr(settings.method),
        "tau": settings.tau and repr(settings.tau if len(settings.tau) > 1 else settings.tau[0]),
        "keep": settings.keep and _format_cutoff(settings.keep),
        "pvalues": settings.null is not None,
        "null": settings.null and repr(settings.null),
        "classes": settings.classes,
        **result.reading.arguments,
        "reference": result.reference is not None and repr(result.reference),
        "iterate": settings.iterate,
        "rng": result.is_random and str(result.seed),
    }
    keywords = ", ".join(f"{name}={value}" for name, value in arguments.items() if value)
    return f"import mdcscreen as ms\n\nresult = ms.{call_prefix}, {keywords})"


@contextmanager
def use_report_style() -> Iterator[None]:
    """Override the user's Matplotlib settings with the report's."""
    import_optional_dependency("matplotlib", "plot")
    import matplotlib.style

    with (
        _style_lock,
        matplotlib.style.context(["default", REPORT_STYLE]),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def create_report_figure(size: tuple[float, float] | None = None) -> Figure:
    """Create a figure of `size` inches that pyplot does not manage."""
    from matplotlib.figure import Figure

    return Figure(size, layout="constrained")


def render_plot(draw: Callable[..., object], result: object, size: tuple[float, float]) -> str:
    """Call `draw(result, ax)` on a figure of `size` inches, and return it as an SVG data URL."""
    figure = create_report_figure(size)
    draw(result, figure.add_subplot())
    return render_figure(figure)


def render_figure(figure: Figure) -> str:
    """Return `figure` as an SVG data URL."""
    scatters = [line for ax in figure.axes for line in ax.lines if line.get_linestyle() == "None"]
    if sum(np.size(scatter.get_xdata()) for scatter in scatters) > MAX_FIGURE_VECTOR_POINTS:
        for scatter in scatters:
            scatter.set_rasterized(True)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", dpi=130, metadata=dict.fromkeys(("Date", "Creator")))
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _format_cutoff(cutoff: CutoffRule) -> str:
    if isinstance(cutoff, TopK):
        return str(cutoff.count)
    if isinstance(cutoff, InModel):
        return repr("in_model")
    parameters = ", ".join(str(float(value)) for value in vars(cutoff).values())
    return f"ms.{type(cutoff).__name__}({parameters})"
