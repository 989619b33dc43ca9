"""Paired comparisons of two models on the same faces, and intervals over training seeds."""

import numpy as np

from ferlib.report.metrics import Z95


def pack_correctness(is_correct: np.ndarray) -> str:
    """Encode a boolean array as text, at four faces per hexadecimal digit."""
    return np.packbits(is_correct).tobytes().hex()


def unpack_correctness(run: dict, part: str = "test") -> np.ndarray:
    """For each "test" or "val" face, whether this run of `ferlib compare` was correct."""
    packed = bytes.fromhex(run["right" if part == "test" else "val_right"])
    bits = np.unpackbits(np.frombuffer(packed, np.uint8))
    return bits[: run[part]["faces"]].astype(bool)


def compute_paired_difference(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The mean of `first - second`, and the half-width of its 95% confidence interval.

    Each array holds one score per independent face. The interval excludes seed variance.
    """
    if np.shape(first) != np.shape(second):
        raise ValueError(f"Pairs need the same faces, got {len(first)} and {len(second)}.")
    differences = np.asarray(first, float) - np.asarray(second, float)
    return float(differences.mean()), float(Z95 * differences.std(ddof=1) / len(first) ** 0.5)


def compute_seed_interval(scores: np.ndarray) -> tuple[float, float]:
    """The mean of `scores` (seeds, units), and the half-width of its 95% confidence interval.

    Seeds and units (faces, or people's means) are crossed random effects, with Satterthwaite's
    degrees of freedom. Unlike a bootstrap, this allows for having only two or three seeds. With
    one seed, the interval covers the sampling of units alone.
    """
    from scipy.special import stdtrit  # slow to import

    scores = np.asarray(scores, float)
    if scores.ndim != 2 or scores.shape[1] < 2 or not scores.size:
        raise ValueError(f"scores must be (seeds, units) with 2 or more units, got {scores.shape}.")
    seed_count, unit_count = scores.shape
    seed_means, unit_means = scores.mean(1), scores.mean(0)
    variance = unit_means.var(ddof=1) / unit_count
    denominator = variance**2 / (unit_count - 1)
    if seed_count > 1:
        seed_variance = seed_means.var(ddof=1) / seed_count
        # Both variances include the seed-by-unit interaction, so it is subtracted once.
        interaction = (scores - unit_means).var(1, ddof=1).sum() / (seed_count - 1) / scores.size
        variance += max(seed_variance - interaction, 0)
        denominator += seed_variance**2 / (seed_count - 1)
    degrees_of_freedom = max(variance**2 / denominator, 1) if denominator else 1
    return float(scores.mean()), float(stdtrit(degrees_of_freedom, 0.975) * np.sqrt(variance))


def compute_paired_seed_interval(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """`compute_seed_interval` of `first - second`. A fixed reference may have shape (1, units)."""
    return compute_seed_interval(np.asarray(first, float) - np.asarray(second, float))
