"""One step of robust, sparse least squares. SciPy's solver takes one loss for all rows, and ours differ by kind."""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from vision.geometry.quads import Floats

Indices = NDArray[np.int64]


class Terms(NamedTuple):
    """Rows of a linearised problem. Each has a residual, a weight, and its slopes by a few unknowns."""

    unknowns: Indices
    slopes: Floats
    residuals: Floats
    weights: Floats


def own_terms(residuals: Floats, weights: Floats) -> Terms:
    """Return one row for each unknown, whose residual grows with it alone."""
    return Terms(np.arange(len(residuals))[:, None], np.ones((len(residuals), 1)), residuals, weights)


def cauchy_weights(residuals: Floats, spread: float) -> Floats:
    """Return the weights under which least squares minimises the Cauchy loss."""
    return 2 / (spread**2 + residuals**2)


def gauss_newton_step(terms: list[Terms], size: int) -> Floats:
    """Return the change of the `size` unknowns that minimises the weighted squares of the linearised residuals."""
    blocks = []
    for unknowns, slopes, _, _ in terms:
        row_starts = unknowns.shape[1] * np.arange(len(unknowns) + 1)
        blocks.append(scipy.sparse.csr_array((slopes.ravel(), unknowns.ravel(), row_starts), (len(unknowns), size)))
    jacobian = scipy.sparse.vstack(blocks)
    weighted = jacobian.T @ scipy.sparse.diags_array(np.concatenate([term.weights for term in terms]))
    gradient = weighted @ np.concatenate([term.residuals for term in terms])
    # The matrix is positive definite. Pivoting would spoil the ordering, and take 70 times as long on a video.
    factors = scipy.sparse.linalg.splu(
        (weighted @ jacobian).tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )
    return np.asarray(factors.solve(-gradient))
