"""A progress bar on standard error."""

import sys
import threading
import time
from typing import Any, Self

_DISPLAY_DELAY_SECONDS = 1.0  # so that short jobs print nothing by default


class ProgressBar:
    """A thread-safe progress bar for `total` items.

    With `enabled=True` it appears at once. With None it appears after a delay, on a terminal only.
    """

    def __init__(self, label: str, total: int, enabled: bool | None) -> None:
        self._label = label
        self._total = total
        self._completed_count = 0
        self._display: Any = None
        is_automatic = enabled is None and sys.stderr is not None and sys.stderr.isatty()
        self._is_enabled = enabled or is_automatic
        self._display_time = time.monotonic() + (0 if enabled else _DISPLAY_DELAY_SECONDS)
        self._lock = threading.Lock()

    def advance(self, item_count: int = 1) -> None:
        """Count `item_count` more items as completed."""
        with self._lock:
            self._completed_count += item_count
            if self._is_enabled and time.monotonic() >= self._display_time:
                self._display = self._display or self._start_display()
                self._display.update(self._display.task_ids[0], completed=self._completed_count)

    def _start_display(self) -> Any:
        import rich.console
        import rich.progress

        console = rich.console.Console(stderr=True)
        display = rich.progress.Progress(
            console=console, transient=console.is_terminal, redirect_stdout=False
        )
        display.add_task(self._label, total=self._total)
        display.start()
        return display

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._is_enabled = False
            if self._display:
                self._display.stop()
