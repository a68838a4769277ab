"""Writes the fuzzers' first inputs: seeds.py TARGET JOB_FOLDER..."""

import gzip
import hashlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Node = dict[str, Any]

LARGEST = 24_000
NAMES = [
    "rank-3.json",
    "job.12.et.JSON.gz",
    '{"schema": "1.0.1", "about": ["a\\"b"], "nodes": [{"rf_id": 1}]}',
    '{"ranks": [{"rank": 0, "collectives": [{"node": 3, "group": [0, 2]}]}]}',
]
HOSTS = [
    "gpu[007-010,15]-ib[1-2],cpu3",
    "RANK=1\nWORLD_SIZE=2\nLOCAL_WORLD_SIZE=2\nMASTER_ADDR=localhost\nMASTER_PORT=29500",
    "SLURM_STEP_ID=0\nSLURM_PROCID=1\nSLURM_NTASKS=4\nSLURM_STEP_TASKS_PER_NODE=2(x2)\n"
    + "SLURM_STEP_NODELIST=gpu[1-2]\nSLURM_JOB_ID=7",
    "OMPI_COMM_WORLD_RANK=0\nOMPI_COMM_WORLD_SIZE=2\nOMPI_COMM_WORLD_LOCAL_SIZE=2",
]


def read_nodes(file: Path) -> list[Node]:
    """Without the attributes that are not read, so that mutations land on those that are."""
    try:
        nodes: list[Node] = json.loads(gzip.decompress(file.read_bytes())).get("nodes", [])
    except (ValueError, EOFError):  # The corpus holds damaged traces on purpose.
        return []
    for node in nodes:
        if "attrs" in node:
            node["attrs"] = [
                {"name": each["name"], "value": each["value"]}
                for each in node["attrs"]
                if each["value"] != "" and each["name"] not in ("fw_parent", "seq_id", "fw_tid")
            ]
    return nodes


def trace_of(nodes: list[Node], whole: list[Node]) -> str:
    frame = [node for node in whole if node["name"].startswith(("[pytorch|", "## process_group"))]
    chosen = frame[:-1] + [node for node in nodes if node not in frame] + frame[-1:]
    return '{"schema": "1.1.1", "nodes": [\n' + ",\n".join(map(json.dumps, chosen)) + "\n]}"


def trace_seeds(ranks: list[list[Node]]) -> Iterator[str]:
    """Short runs of one rank's nodes that show a new name, and of all ranks' collectives."""
    seen: set[str] = set()
    for start in range(0, min(len(ranks[0]), 3000), 12):
        nodes = ranks[0][start : start + 12]
        if not seen.issuperset(names := {node["name"] for node in nodes}):
            seen |= names
            yield trace_of(nodes, ranks[0])
    prefixes = ("c10d::", "record_param_comms")
    calls = [[node for node in rank if node["name"].startswith(prefixes)] for rank in ranks]
    step = max(16 // len(ranks), 2)
    for start in range(0, min(len(calls[0]), 60), step):
        yield "\0".join(trace_of(own[start : start + step], all) for own, all in zip(calls, ranks))


def write(folder: Path, seed: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if len(seed) <= LARGEST:
        (folder / hashlib.sha256(seed.encode()).hexdigest()).write_bytes(seed.encode())


def main(target: Path, *jobs: Path) -> None:
    for name in NAMES:
        write(target / "file_name", name)
    for hosts in HOSTS:
        write(target / "host_list", hosts)
    schemas: set[str] = set()
    for job in jobs:
        ranks = [nodes for file in sorted(job.glob("*.gz")) if (nodes := read_nodes(file))]
        if not ranks:
            continue
        for seed in trace_seeds(ranks):
            write(target / "trace", seed)
        attributes = (each for node in ranks[0] for each in node.get("attrs", []))
        schemas.update(each["value"] for each in attributes if each["name"] == "op_schema")
    for schema in schemas:
        write(target / "schema", schema)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
