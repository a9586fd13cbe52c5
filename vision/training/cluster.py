"""What torchrun and SLURM say about the processes of a job, for the time before there is a Trainer."""

import os
from typing import NamedTuple


class Layout(NamedTuple):
    nodes: int
    ranks: int

    def flags(self) -> list[str]:
        return [f"--trainer.num_nodes={self.nodes}", f"--trainer.devices={self.ranks // self.nodes}"]


def started_layout() -> Layout | None:
    """None unless torchrun or srun has started several ranks. torchrun comes first, as srun may have started it."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        layout = Layout(_number("GROUP_WORLD_SIZE"), _number("WORLD_SIZE"))
    else:
        layout = Layout(_number("SLURM_STEP_NUM_NODES"), _number("SLURM_STEP_NUM_TASKS"))
    return layout if layout.ranks > 1 and layout.nodes else None


def is_first_rank() -> bool:
    return _number("RANK", "NODE_RANK", "SLURM_PROCID") == _number("LOCAL_RANK") == 0


def _number(*names: str) -> int:
    """The first of these variables that is set, or 0."""
    return next((int(value) for name in names if (value := os.environ.get(name, "")).isdecimal()), 0)
