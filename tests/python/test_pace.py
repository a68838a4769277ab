import pytest

import et_replay

# A machine can only make these longer, so no test depends on its speed.
SLEEPING = """
import time, torch, et_replay
for step in range(3):
    time.sleep(0.1)
    ones = torch.ones(4)
    time.sleep(0.2)
    ones.neg()
    time.sleep(0.1)
    et_replay.step()
"""


def test_a_paced_replay_keeps_the_gaps_that_a_plain_one_names(recorded):
    traces, _ = recorded("-c", SLEEPING)
    flat, paced = (et_replay.replay(traces, iterations=1, pace=p) for p in (None, "recorded"))
    assert flat.ranks[0].host_gaps_ms == paced.ranks[0].host_gaps_ms > 399
    assert (flat.ranks[0].is_paced, paced.ranks[0].is_paced) == (False, True)
    assert paced.iteration_ms.min > 399


def test_a_trace_without_times_cannot_be_paced(fixtures):
    with pytest.raises(et_replay.Error, match="--pace recorded needs the job's times"):
        et_replay.replay(fixtures / "ddp_2r", pace="recorded")
