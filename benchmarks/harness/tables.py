"""Markdown tables of simulation results, in which missed targets are marked."""

import zlib

import numpy as np


def create_rng(*labels):
    """Seed a generator from a cell's `labels`, so that no cell depends on which others are run."""
    return np.random.default_rng(zlib.crc32(repr(labels).encode()))


def format_mean(values, upper_limit=np.inf, lower_limit=-np.inf, digits=2):
    """Format the mean: with ~ if it is outside the limits, in bold if by over 2 standard errors."""
    mean = np.mean(values)
    standard_error = np.std(values) / np.sqrt(len(values))
    text = f"{mean:.{digits}f}"
    excess = max(mean - upper_limit, lower_limit - mean)
    if excess > 2 * standard_error:
        return f"**{text}**"
    return f"{text}~" if excess > 0 else text


def format_rejection_ratios(pvalues, max_ratio_by_level):
    """Format the rejection rate divided by each nominal level. `pvalues` is [run, column]."""
    return " / ".join(
        format_mean(np.mean(pvalues <= level, axis=1) / level, max_ratio)
        for level, max_ratio in max_ratio_by_level.items()
    )


def format_error_rates(outcomes):
    """Format the rejection ratios at 0.05 and 0.001, and the FDR, under the global null.

    `outcomes` holds each run's p-values, and whether `FDR(0.05)` selected any column in that run.
    """
    pvalues, has_false_discovery = map(np.array, zip(*outcomes, strict=True))
    rejection_ratios = format_rejection_ratios(pvalues, {0.05: np.inf, 0.001: 2})
    return rejection_ratios, format_mean(has_false_discovery, 0.05)


def format_power_comparison(rejections, lower_limit):
    """Format a peer's power, mdcscreen's power and their ratio, whose target is `lower_limit`.

    `rejections` is [run, 2]: whether the peer rejected, and whether mdcscreen did.
    """
    peer_rejections, our_rejections = np.transpose(rejections) * 1.0
    peer_power = peer_rejections.mean()
    ratio = our_rejections.mean() / peer_power
    # The delta method: these values have the mean and the standard error of the ratio.
    linearized_ratios = ratio + (our_rejections - ratio * peer_rejections) / peer_power
    ratio_cell = format_mean(linearized_ratios, lower_limit=lower_limit)
    return format_mean(peer_rejections), format_mean(our_rejections), ratio_cell


def print_row(cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_tables(tables_by_name, names):
    """Print the tables in `names`, or all if it is empty. Return 1 if a cell is in bold, else 0.

    A table is a generator function that yields a header and then rows. Its docstring is its title.
    """
    has_missed_target = False
    for name in names or tables_by_name:
        for tabulate in tables_by_name[name]:
            print(f"\n### {tabulate.__doc__}\n")
            for row_index, row in enumerate(tabulate()):
                print_row(row)
                if row_index == 0:
                    print("|---" * len(row) + "|", flush=True)
                has_missed_target |= any("**" in str(cell) for cell in row)
    return int(has_missed_target)
