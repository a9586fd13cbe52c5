"""Retrieval recall, with any number of captions to an image."""

from collections.abc import Callable, Iterable

import torch
from jaxtyping import Float, Int
from torch import Tensor

RANKS = (1, 5, 10)
RECALL_NAMES = (*(f"{side}@{rank}" for side in ("IR", "TR") for rank in RANKS), "mean")
Blocks = Callable[[], Iterable[tuple[slice, Float[Tensor, "image caption"]]]]
"""Gives the scores of all images for a range of captions at a time."""


def recalls(blocks: Blocks, owners: Int[Tensor, " caption"]) -> Float[Tensor, " 7"]:
    """`RECALL_NAMES`, in percent. Ties and NaNs count against the model, so that a collapsed one scores 0.

    IR is the share of captions whose image is among the first k, and TR that of images with any own caption there.
    """
    images = torch.arange(int(owners.max()) + 1)[:, None]
    image_ranks, best_own = [], torch.full(images.shape, -torch.inf)
    for part, scores in blocks():
        own = owners[part] == images
        own_scores = scores.masked_fill(~own | scores.isnan(), -torch.inf)
        image_ranks.append(_beaten_by(scores, own_scores.amax(dim=0), own).sum(dim=0))
        best_own = best_own.maximum(own_scores.amax(dim=1, keepdim=True))
    text_ranks = sum(_beaten_by(scores, best_own, owners[part] == images).sum(dim=1) for part, scores in blocks())
    both = torch.cat(image_ranks), torch.as_tensor(text_ranks)
    six = torch.stack([100 * (ranks < limit).double().mean() for ranks in both for limit in RANKS])
    return torch.cat([six, six.mean()[None]])


def _beaten_by(scores: Tensor, own_score: Tensor, own: Tensor) -> Tensor:
    return ~(scores < own_score) & ~own
