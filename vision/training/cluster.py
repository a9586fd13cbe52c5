"""What torchrun and SLURM say about the processes of a job, before there is a Trainer to ask."""

import os
import threading
import time
from typing import NamedTuple

from lightning_fabric.plugins.environments import ClusterEnvironment, LightningEnvironment, SLURMEnvironment  # type: ignore[attr-defined]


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


def scheduler_environment() -> ClusterEnvironment | None:
    """Under SLURM, Lightning guesses from the job's name who starts the ranks. We know whether srun did."""
    if "SLURM_JOB_ID" not in os.environ or "TORCHELASTIC_RUN_ID" in os.environ:
        return None
    return SLURMEnvironment(auto_requeue=False) if started_layout() else LightningEnvironment()


def end_with(parent: int) -> None:
    """For a rank that the first one started. Were that killed, this one would hold its GPU until a timeout."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def is_first_rank() -> bool:
    return _number("RANK", "NODE_RANK", "SLURM_PROCID") == _number("LOCAL_RANK") == 0


def _number(*names: str) -> int:
    """The first of these variables that is set, or 0."""
    return next((int(value) for name in names if (value := os.environ.get(name, "")).isdecimal()), 0)
