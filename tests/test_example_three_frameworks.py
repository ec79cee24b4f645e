import io
import runpy
from pathlib import Path

import numpy as np
import torch

SCRIPT = Path(__file__).parents[1] / "examples" / "three_frameworks" / "train.py"


def test_one_op_trains_to_the_same_losses_in_all_three(capsys):
    example = runpy.run_path(str(SCRIPT))
    losses = np.loadtxt(io.StringIO(capsys.readouterr().out), skiprows=1)[:, 1:]
    assert losses.shape == (9, 3)
    np.testing.assert_allclose(losses, losses[:, [0, 0, 0]], rtol=1e-4)
    assert losses[-1, 0] < losses[0, 0] / 3

    # They would also agree on a wrong gradient.
    inputs = [torch.tensor(v, dtype=torch.float64) for v in ([[0.3, -1.1], [2, 0.7]], [1.2, 1.7])]
    assert torch.autograd.gradcheck(example["ops"].snake, [x.requires_grad_() for x in inputs])
