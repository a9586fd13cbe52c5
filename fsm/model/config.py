"""The settings that define a network. They are stored with its weights."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from vision.core.errors import InputError
from vision.core.settings import require_at_least, require_at_most, require_types


@dataclass(frozen=True)
class ElasticConfig:
    """The elastic step, which pulls fast weights back to an anchor after each chunk.

    Args:
        enabled: Off, the layer is plain large-chunk test-time training (LaCT).
        importance: What makes a weight important: |Δ| (mas), Δ² (ewc) or |Δ·(W − anchor)| (si), as in the paper.
            Or the sum of all its squared steps (accumulated), which is ours, and ignores `anchor`, λ, α and β.
        anchor: Stay at the initial weights (global), follow the weights (streaming), or follow their moving average.
        state: One anchor and importance for each block, as in the paper, or one handed from block to block, as in
            the authors' code and checkpoints.
        strength: λ, the strength of the pull.
        importance_decay: α, the fraction of the importance that survives each chunk.
        anchor_decay: β, the fraction of a streaming-ema anchor that survives each chunk.
    """

    enabled: bool = True
    importance: Literal["mas", "ewc", "si", "accumulated"] = "si"
    anchor: Literal["global", "streaming", "streaming-ema"] = "streaming-ema"
    state: Literal["per-block", "shared"] = "per-block"
    strength: float = 0.5
    importance_decay: float = 0.5
    anchor_decay: float = 0.5

    def __post_init__(self) -> None:
        require_types(self)
        require_at_least(self, 0, "strength", "importance_decay", "anchor_decay")
        if max(self.importance_decay, self.anchor_decay) > 1:
            raise InputError("importance_decay and anchor_decay must lie between 0 and 1.")
        if self.is_shared and self.importance == "accumulated":
            raise InputError("The accumulated importance belongs to one block's weights. Set state to per-block.")

    @property
    def is_shared(self) -> bool:
        return self.enabled and self.state == "shared"


@dataclass(frozen=True)
class GuidedConfig:
    """The guided decoder. Its weights fit any values of these, provided that they have a ray table if it is asked for.

    Args:
        resolution: The short side of the training images, in pixels. The memory encodes them at its own resolution.
        sources: The number of source views in the cost volume of one target.
        planes: The number of depth planes in the coarse plane sweep.
        table_slots: The size of the ray table, which holds the views that a scene does not keep.
            A scene takes about 18 bytes a slot. With 0 there is no table, and the LaCET blocks are all the memory.
    """

    resolution: int = 96
    sources: int = 6
    planes: int = 32
    table_slots: int = 0

    def __post_init__(self) -> None:
        require_types(self)
        require_at_least(self, 16, "resolution")
        require_at_least(self, 2, "sources")
        require_at_least(self, 0, "table_slots")
        require_at_most(self, 2**26, "table_slots")
        require_at_most(self, 4096, "resolution")
        require_at_most(self, 256, "sources", "planes")
        if self.planes < 4 or self.planes % 4:
            raise InputError(f"planes must be a positive multiple of 4, not {self.planes}.")


@dataclass(frozen=True)
class LrmConfig:
    """The LRM decoder. The defaults are the paper's.

    Args:
        far: The greatest distance of a Gaussian from its camera, where cameras lie within ±1.
        from_pixels: Predict residuals to a Gaussian that has its pixel's colour, size and time. The paper's Gaussians
            start grey and one unit wide, and a small network does not recover from that.
    """

    far: float = 100.0
    from_pixels: bool = False

    def __post_init__(self) -> None:
        require_types(self)
        require_at_least(self, 1, "far")


@dataclass(frozen=True)
class NetworkConfig:
    """The architecture, and the sequences that it is trained for.

    Args:
        decoder: How novel views are rendered: by a plane sweep that the memory guides (guided), or as in the paper,
            from the memory alone (lvsm) or a 4D Gaussian for each input pixel (lrm).
        resolution: The short side at which the memory encodes images, in pixels.
        patch_size: The side of the square of pixels in one token.
        width: The channels of a token.
        blocks: The number of blocks.
        attention_head_size: The channels of one head of the attention within a view.
        memory_heads: The number of fast-weight networks in a block; they divide the width between them.
        memory_expansion: A fast-weight network's hidden size, as a multiple of its input size.
        muon_steps: The number of Newton-Schulz iterations on each update.
        base_rate: The fast weights' learning rate for a token whose predicted logit is zero.
        chunk_views: The number of views in one update of the fast weights; 0 writes all of them at once.
        max_frames: The number of distinct times that the network tells apart.
        causal: Pass each chunk through all blocks before the next arrives, so that memory stays constant and a
            scene can be continued. It is another function than the paper's, and needs its own training.
        elastic: The elastic step.
        guided: The settings of the guided decoder.
        lrm: The settings of the LRM decoder.
    """

    decoder: str = "guided"
    resolution: int = 48
    patch_size: int = 8
    width: int = 64
    blocks: int = 2
    attention_head_size: int = 32
    memory_heads: int = 1
    memory_expansion: int = 2
    muon_steps: int = 5
    base_rate: float = 0.01
    chunk_views: int = 4
    max_frames: int = 128
    causal: bool = False
    elastic: ElasticConfig = field(default_factory=ElasticConfig)
    guided: GuidedConfig = field(default_factory=GuidedConfig)
    lrm: LrmConfig = field(default_factory=LrmConfig)

    def __post_init__(self) -> None:
        require_types(self)
        require_at_least(self, 1, "resolution", "patch_size", "width", "blocks", "attention_head_size")
        require_at_least(self, 1, "memory_heads", "memory_expansion")
        require_at_least(self, 2, "max_frames")
        require_at_least(self, 0, "muon_steps", "chunk_views")
        require_at_least(self, 1e-12, "base_rate")
        require_at_most(self, 256, "blocks", "muon_steps")
        for whole, part in (("resolution", "patch_size"), ("width", "attention_head_size"), ("width", "memory_heads")):
            if vars(self)[whole] % vars(self)[part]:
                raise InputError(f"{whole} ({vars(self)[whole]}) must be a multiple of {part} ({vars(self)[part]}).")
        if self.causal and (self.elastic.is_shared or self.chunk_views == 0):
            raise InputError("A causal network needs chunk_views of 1 or more, and elastic.state set to per-block.")

    @property
    def is_guided(self) -> bool:
        return self.decoder == "guided"  # Public, for users. Our own code asks the decoder what it needs.

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Rebuild the settings from the output of `dataclasses.asdict`."""
        parts = {"elastic": ElasticConfig, "guided": GuidedConfig, "lrm": LrmConfig}
        return cls(**stored | {name: kind(**stored.get(name, {})) for name, kind in parts.items()})
