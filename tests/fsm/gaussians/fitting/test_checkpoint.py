"""A fit's checkpoint is data, and cannot run code."""

import os
import pickle

import pytest
import torch

from fsm.gaussians.fitting.checkpoint import Checkpoint
from vision.io.cache import write_checksum


def test_a_file_that_would_call_a_function_is_refused(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save(({"table": MakesAFolder()}, {}), tmp_path / "fit.pt")
    write_checksum(tmp_path / "fit.pt")
    with pytest.raises(pickle.UnpicklingError):
        Checkpoint(tmp_path / "fit.pt")
    assert not (tmp_path / "made").exists()
