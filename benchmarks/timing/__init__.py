"""Time and memory. Each section is a module whose `iter_timing_rows` yields `TimingRow`s."""
