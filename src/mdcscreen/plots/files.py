"""Writing a plot to a file in the format that its suffix names."""

from collections.abc import Callable
from pathlib import Path

from mdcscreen.errors import InputError, import_optional_dependency
from mdcscreen.plots.pages import create_report_figure, use_report_style
from mdcscreen.results.output.files import check_output_path, open_atomic_writer

PLOT_SUFFIXES = (".pdf", ".png", ".svg")
PLOT_DPI = 200


def check_plot_path(path: str) -> None:
    """Raise unless `write_plot` can write to `path`."""
    check_output_path(path)
    if Path(path).suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(
            f"cannot write {path}: the name must end in one of {', '.join(PLOT_SUFFIXES)}"
        )
    import_optional_dependency("matplotlib", "plot")


def write_plot(path: str, draw: Callable[..., object]) -> None:
    """Call `draw(ax)` on a new figure, and write that to `path`."""
    with use_report_style(), open_atomic_writer(path) as file:
        figure = create_report_figure()
        draw(figure.add_subplot())
        figure.savefig(file.buffer, format=Path(path).suffix[1:].lower(), dpi=PLOT_DPI)
