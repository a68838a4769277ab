"""MLCommons' own reader on our exports. It needs mlc-chakra, and our programs on the PATH."""

import json
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from chakra.schema.protobuf import et_def_pb2 as schema
from chakra.src.third_party.utils.protolib import decodeMessage

FIXTURES = Path(__file__).parents[2] / "fixtures"
JOBS = sorted(file.parent.name for file in FIXTURES.glob("*/rank-1.json*"))
TYPES = {"comm_type": "int64_val", "comm_size": "int64_val", "tensor_size": "uint64_val"}
TYPES |= dict.fromkeys(["comm_src", "comm_dst", "comm_tag"], "int32_val")
TYPES |= {"is_cpu_op": "bool_val", "num_ops": "int64_val", "pg_name": "string_val"}


def bytes_of(call, side):
    bits = int("".join(filter(str.isdigit, call["dtype"])))
    return sum(call[side]) * bits // 8


def read_nodes(file):
    with file.open("rb") as stream:
        assert decodeMessage(stream, schema.GlobalMetadata())
        while decodeMessage(stream, node := schema.Node()):
            assert all(each.WhichOneof("value") == TYPES[each.name] for each in node.attr)
            yield node, {each.name: getattr(each, TYPES[each.name]) for each in node.attr}


@pytest.mark.parametrize("job", JOBS)
def test_calls_and_bytes_are_those_of_the_job(job, tmp_path):
    export = ["et_trace", "export", FIXTURES / job, "--format=chakra", "-o", tmp_path / "job"]
    subprocess.run(export, check=True)
    comms = json.loads(subprocess.check_output(["et_trace", "comms", FIXTURES / job, "--json"]))
    groups = json.loads((tmp_path / "job.groups.json").read_text())
    transfers = Counter()
    for rank in comms["ranks"]:
        nodes = list(read_nodes(tmp_path / f"job.{rank['rank']}.et"))
        ids = {node.id for node, _ in nodes}
        assert len(ids) == len(nodes) and all(ids.issuperset(node.data_deps) for node, _ in nodes)
        collectives, replaced = Counter(), Counter()
        for node, values in nodes:
            if node.type == schema.COMM_COLL_NODE:
                collectives[(node.name, values["comm_size"], *groups[values["pg_name"]])] += 1
            elif node.type != schema.COMP_NODE:
                key = tuple(values[f"comm_{name}"] for name in ("src", "dst", "tag", "size"))
                transfers[key] += 1 if node.type == schema.COMM_SEND_NODE else -1
                replaced[node.name] += values["comm_size"]
        for call in rank["collectives"]:
            kind, group = call["kind"], call["group"]
            size = 4 * len(group) if "barrier" in kind else bytes_of(call, "in_numel")
            if collectives[(kind, size, *group)] > 0:
                collectives[(kind, size, *group)] -= 1
            elif kind.startswith(("send", "recv")):
                replaced[kind] -= bytes_of(call, "out_numel")
            else:
                assert (
                    kind in ("reduce", "gather", "scatter", "all_to_all_single") and replaced[kind]
                )
        assert not +collectives
        assert not any(size for kind, size in replaced.items() if kind.startswith(("send", "recv")))
    assert set(transfers.values()) <= {0}
