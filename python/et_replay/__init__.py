"""Records, certifies and replays PyTorch execution traces."""

from ._api import certify, diff, load, replay
from ._programs import Error
from ._recording import record, step
from .results import Certificate, Difference, Job, Measurements

__all__ = [
    "Certificate",
    "Difference",
    "Error",
    "Job",
    "Measurements",
    "certify",
    "diff",
    "load",
    "record",
    "replay",
    "step",
]
