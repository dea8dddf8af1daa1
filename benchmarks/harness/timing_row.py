"""The rows of the timing table."""

from dataclasses import dataclass


@dataclass
class TimingRow:
    """The time of one case, a peer's time from the same run, and the targets for the case."""

    case: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    min_speedup: float | None = None
    megabytes: float | None = None
    max_seconds: float | None = None
    max_megabytes: float | None = None

    HEADER = ("Case", "Time", "Peak MB", "Peer", "Peer's time", "Speed-up", "Target", "Met")

    def format_cells(self):
        speedup = self.peer_seconds and self.peer_seconds / self.seconds
        is_met_by_target = {}
        if self.min_speedup:
            is_met_by_target[f"{self.min_speedup:.3g}x"] = speedup >= self.min_speedup
        if self.max_seconds:
            is_met_by_target[format_duration(self.max_seconds)] = self.seconds <= self.max_seconds
        if self.max_megabytes:
            is_met_by_target[f"{self.max_megabytes:,.0f} MB"] = self.megabytes <= self.max_megabytes
        return (
            self.case,
            format_duration(self.seconds),
            "" if self.megabytes is None else f"{self.megabytes:,.0f}",
            self.peer,
            format_duration(self.peer_seconds) if speedup else "",
            f"{speedup:,.{2 if speedup < 10 else 1 if speedup < 100 else 0}f}x" if speedup else "",
            ", ".join(is_met_by_target),
            "" if not is_met_by_target else "yes" if all(is_met_by_target.values()) else "**no**",
        )


def format_duration(seconds):
    if seconds >= 100:
        return f"{seconds:,.0f} s"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"
