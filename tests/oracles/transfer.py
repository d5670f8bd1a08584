"""Move weights between the libraries, and compare nested results."""

import numpy as np

import minigrad as mg


def copy_weights(theirs, ours):
    ours.load_state_dict({name: mg.tensor(value.numpy()) for name, value in theirs.state_dict().items()})


def assert_close(ours, theirs, tolerance=1e-9):
    if isinstance(theirs, tuple | list):
        for mine, right in zip(ours, theirs, strict=True):
            assert_close(mine, right, tolerance)
    elif theirs is None:
        assert ours is None
    else:
        np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), 0, tolerance, strict=True)
