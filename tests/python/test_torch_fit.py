import pytest

from et_replay._torch_fit import Torch


@pytest.mark.parametrize(
    ("built", "installed", "serves"),
    [
        (Torch("2.11.0+cu130", "13.0"), Torch("2.11.1+cu132", "13.2"), True),
        (Torch("2.11.0+cpu", ""), Torch("2.11.0+cu130", "13.0"), True),
        (Torch("2.11.0+cu130", "13.0"), Torch("2.11.0+cpu", ""), False),
        (Torch("2.11.0+cu130", "13.0"), Torch("2.11.0+cu128", "12.8"), False),
        (Torch("2.11.0", ""), Torch("2.12.0", ""), False),
        (Torch("2.12.0", ""), Torch("2.12.0.dev20260101", ""), False),
    ],
)
def test_an_engine_needs_its_own_minor_version_and_cuda(built, installed, serves):
    assert installed.serves(built) == serves
