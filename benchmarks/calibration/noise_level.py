"""Compare the estimated noise level of the plots with the floor that `NoiseFloor` measures.

    python -m benchmarks.calibration.noise_level

The public data sets are included if MDCSCREEN_REFERENCE_DATA is set.
"""

import numpy as np

import mdcscreen as ms
from benchmarks.harness.workloads import DATA_DIRECTORY
from mdcscreen.results.noise_level import estimate_noise_level

OPTIONS_BY_PUBLIC_FILE = {
    "cardio.csv": {"y": "Ro1"},
    "riboflavin.csv.gz": {"y": "y"},
    "leukemia_train.csv": {"y": "AML"},
    "srbct.csv": {"y": "class"},
    "dlbcl.csv.gz": {"y": "time", "event": "event"},
    "plink/mouse_hs1940.bed": {"y": "phenotype", "kinship": False},
    "gasoline.csv": {"y": "octane"},
}


def iter_data_sets():
    rng = np.random.default_rng(1)
    for distribution, n, p in [
        ("normal", 100, 3000),
        ("lognormal", 100, 3000),
        ("normal", 50, 10**6),
    ]:
        draw = getattr(rng, distribution)
        yield f"{distribution}, {n} x {p:,}", {"X": draw(size=(n, p)), "y": draw(size=n)}
    if DATA_DIRECTORY.is_dir():
        for name, options in OPTIONS_BY_PUBLIC_FILE.items():
            yield name, {"X": ms.read(DATA_DIRECTORY / name), **options}


if __name__ == "__main__":
    print("| Data | Estimate | Floor | Ratio |\n|---|--:|--:|--:|")
    for name, data in iter_data_sets():
        noise_floor = ms.screen(**data, keep=ms.NoiseFloor(), rng=0).noise_floor
        estimate = estimate_noise_level(ms.screen(**data)).score
        print(
            f"| {name} | {estimate:.3f} | {noise_floor:.3f} | {estimate / noise_floor:.2f} |",
            flush=True,
        )
