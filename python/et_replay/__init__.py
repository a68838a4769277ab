"""Records, certifies and replays PyTorch execution traces."""

from ._api.commands import certify, diff, load, replay
from ._api.recording import record, step
from ._programs import Error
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
