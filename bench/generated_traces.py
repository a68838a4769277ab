"""Writes traces far larger than can be recorded on one machine, in the observer's format."""

import argparse
import gzip
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT, THREAD, FIRST_NODE = 1, 2, 3
HEADER = '{\n  "schema": "1.1.1-chakra.0.0.4", "pid": 1, "start_ts": 1,\n  "nodes": ['
FOOTER = '\n  ],\n  "finish_ts": 2\n}'


@dataclass(frozen=True)
class Argument:
    """An input or output, as the text of its four columns."""

    value: str
    type: str
    shape: str = "[]"
    strides: str = "[]"


def integer(value: int | str) -> Argument:
    return Argument(str(value), "Int")


def string(value: str) -> Argument:
    return Argument(json.dumps(value), "String")


def tensor(number: int, size: int = 8, storage: int | None = None, offset: int = 0) -> Argument:
    value = f'[{number},{storage or number},{offset},{size},4,"cuda:0"]'
    return Argument(value, "Tensor(float)", f"[{size}]", "[1]")


def joined(items: Sequence[Argument], kind: str = "GenericList") -> Argument:
    return Argument(
        f"[{','.join(item.value for item in items)}]",
        f"{kind}[{','.join(item.type for item in items)}]",
        f"[{','.join(item.shape for item in items)}]",
        f"[{','.join(item.strides for item in items)}]",
    )


def columns(items: Sequence[Argument]) -> str:
    row = joined(items)
    types = ",".join(f'"{item.type}"' for item in items)
    return (
        f'{{"values": {row.value}, "shapes": {row.shape}, "types": [{types}], '
        f'"strides": {row.strides}}}'
    )


def node(
    number: int | str,
    name: str,
    inputs: Sequence[Argument] = (),
    outputs: Sequence[Argument] = (),
    parent: int | str = THREAD,
) -> str:
    """`name` is a label, or an operator's schema."""
    schema = name if "(" in name else ""
    return (
        f'\n    {{\n      "id": {number}, "name": "{name.split("(")[0]}", "ctrl_deps": {parent},\n'
        f'      "inputs": {columns(inputs)},\n      "outputs": {columns(outputs)},\n'
        f'      "attrs": [{{"name": "rf_id", "type": "uint64", "value": {number}}},'
        '{"name": "scope", "type": "uint64", "value": 0},'
        '{"name": "tid", "type": "uint64", "value": 1},'
        f'{{"name": "op_schema", "type": "string", "value": "{schema}"}}]\n    }}'
    )


def document(nodes: Iterable[str]) -> Iterator[str]:
    yield HEADER + node(THREAD, "[pytorch|profiler|execution_trace|thread]", parent=ROOT) + ","
    for text in nodes:
        yield text + ","
    yield node(ROOT, "[pytorch|profiler|execution_trace|process]", parent=ROOT) + FOOTER


@dataclass(frozen=True)
class Group:
    """Evenly spaced ranks. A field may be a placeholder, to be filled in for each rank."""

    name: str
    position: int | str
    start: int | str
    stride: int
    size: int


def record(
    number: int,
    call: str,
    group: Group,
    sequence: int,
    buffers: tuple[Argument, Argument] | None = None,
    peer: int | None = None,
    is_async: bool = False,
    root: int | None = None,
) -> str:
    """NCCL's record of a call or, with no buffers, of a wait."""
    is_transfer = Argument(json.dumps(peer is not None), "Bool")
    fields = [
        joined([integer(sequence), is_transfer], "Tuple"),
        joined([string(group.name), string("undefined")], "Tuple"),
        integer(next(rank for rank in (peer, root, group.position) if rank is not None)),
        string(call),
        joined([]),
        joined([]),
        *map(integer, (group.start, group.stride, group.size)),
        Argument(json.dumps(is_async), "Bool"),
    ]
    if buffers is None:
        return node(number, "record_param_comms", fields)
    return node(number, "record_param_comms", [buffers[0], *fields], [buffers[1]])


def group_table(world_size: int, groups: Iterable[tuple[str, range]]) -> str:
    rows = [{"pg_name": "0", "ranks": [], "group_size": world_size}]
    rows += [
        {"pg_name": name, "ranks": [*ranks], "group_size": len(ranks)} for name, ranks in groups
    ]
    return node(FIRST_NODE, "## process_group:init ##", [string(json.dumps(rows))])


RELU = "aten::relu(Tensor self) -> Tensor"


def stage_program(stage: int, mesh: tuple[int, int, int], calls: int) -> str:
    """The nodes of each rank of a pipeline stage, with placeholders for its groups."""
    tensor_size, stages, data_size = mesh
    across = Group("%(tensor)s", "%(t)d", "%(tensor_start)d", 1, tensor_size)
    along = Group("%(pipeline)s", stage, "%(pipeline_start)d", tensor_size * data_size, stages)
    replicas = Group("%(data)s", "%(d)d", "%(data_start)d", tensor_size, data_size)
    world = Group("0", "%(rank)d", 0, 1, tensor_size * stages * data_size)
    nodes: list[str] = []
    counts: dict[tuple[str, bool], int] = {}

    def fresh() -> int:
        return FIRST_NODE + 1 + len(nodes)

    def issue(call: str, group: Group, sizes: tuple[int, int], peer: int | None = None) -> None:
        key = (group.name, peer is not None)
        counts[key] = counts.get(key, 0) + 1
        given = tensor(2 * fresh(), sizes[0])
        taken = given if sizes[0] == sizes[1] else tensor(2 * fresh() + 1, sizes[1])
        is_async = group is replicas
        nodes.append(record(fresh(), call, group, counts[key], (given, taken), peer, is_async))
        if is_async:
            nodes.append(record(fresh(), "wait", group, counts[key]))

    def run_pass(source: int, target: int) -> None:
        # A stage at the end of the pipeline reduces its loss or embedding instead.
        for call, peer in (("recv", source), ("send", target)):
            nodes.append(node(fresh(), RELU, [tensor(ROOT, 4096)], [tensor(2 * fresh(), 4096)]))
            issue("_allgather_base", across, (4096, 4096 * tensor_size))
            issue("_reduce_scatter_base", across, (4096 * tensor_size, 4096))
            if 0 <= peer < stages:
                issue(call, along, (4096, 4096), peer)
            else:
                issue("allreduce", across, (1, 1))

    while sum(counts.values()) < calls:  # Sixteen calls a round.
        run_pass(stage - 1, stage + 1)
        run_pass(stage + 1, stage - 1)
        for bucket in (1, 2, 3):
            issue("allreduce", replicas, (bucket << 16, bucket << 16))
        issue("allreduce", world, (1, 1))
    return ",".join(nodes)


def write_parallel_job(folder: Path, mesh: tuple[int, int, int], calls: int) -> None:
    """A tensor x pipeline x data parallel job under NCCL, with `calls` collectives on each rank."""
    tensor_size, stages, data_size = mesh
    stage_size = tensor_size * data_size
    folder.mkdir(parents=True, exist_ok=True)
    for stage in range(stages):
        program = stage_program(stage, mesh, calls)
        for rank in range(stage * stage_size, (stage + 1) * stage_size):
            d, t = divmod(rank % stage_size, tensor_size)
            members = {
                "tensor": range(rank - t, rank - t + tensor_size),
                "pipeline": range(rank % stage_size, stages * stage_size, stage_size),
                "data": range(stage * stage_size + t, (stage + 1) * stage_size, tensor_size),
            }
            names = {kind: f"{kind}{ranks.start}" for kind, ranks in members.items()}
            starts = {f"{kind}_start": ranks.start for kind, ranks in members.items()}
            table = group_table(stages * stage_size, zip(names.values(), members.values()))
            own = program % {"rank": rank, "t": t, "d": d, **names, **starts}
            text = "".join(document([table, own]))
            (folder / f"rank-{rank}.json.gz").write_bytes(gzip.compress(text.encode(), 1))


def write_rooted_job(folder: Path, ranks: int, calls: int) -> None:
    """Broadcasts and reduces over all ranks, from a root that moves on with each call."""
    folder.mkdir(parents=True, exist_ok=True)
    table = group_table(ranks, [])
    for rank in range(ranks):
        world = Group("0", rank, 0, 1, ranks)
        nodes = [table]
        for call in range(calls):
            number = FIRST_NODE + 1 + call
            name = "reduce" if call % 2 else "broadcast"
            buffers = (tensor(number, 4096), tensor(number, 4096))
            nodes.append(record(number, name, world, call + 1, buffers, root=call % ranks))
        text = "".join(document(nodes))
        (folder / f"rank-{rank}.json.gz").write_bytes(gzip.compress(text.encode(), 1))


def write_repeated(source: Path, target: Path, times: int) -> None:
    """A recorded trace, unzipped, with its work done `times` times under new node ids."""
    text = gzip.decompress(source.read_bytes()).decode()
    head, *nodes = text[: text.rindex("\n  ],")].split("\n    {\n")
    *work, root = nodes
    start = re.compile(r'"id": (\d+), "name": "(.*)", "ctrl_deps": (\d+)')
    found = [match for each in work if (match := start.search(each))]
    threads = {int(match[1]) for match in found if match[2].endswith("|thread]")}
    span = max(int(match[1]) for match in found)
    with target.open("w") as out:
        out.write(head)
        for turn in range(times):
            for match in found:
                number, parent = int(match[1]), int(match[3])
                if turn > 0 and number in threads:
                    continue
                parent += 0 if parent in threads else turn * span
                fields = (
                    f'"id": {number + turn * span}, "name": "{match[2]}", "ctrl_deps": {parent}'
                )
                out.write("\n    {\n" + match.string.replace(match[0], fields, 1))
        out.write("\n    {\n" + root + text[text.rindex("\n  ],") :])


def chain(name: str) -> Callable[[int], Iterator[str]]:
    """Each node inside the one before, around one operator."""

    def nodes(size: int) -> Iterator[str]:
        tensors = [tensor(1)], [tensor(2)]
        yield node(FIRST_NODE + size, RELU, *tensors, parent=THREAD + size)
        link = node("%(id)d", name, *tensors, parent="%(parent)d")
        for number in range(THREAD + size, THREAD, -1):
            yield link % {"id": number, "parent": number - 1}

    return nodes


def many_groups(size: int) -> Iterator[str]:
    """A call on each group, all with one sequence number, and then a wait for each."""
    groups = [Group(str(number + 1), 0, 0, 1, 1) for number in range(size)]
    yield group_table(1, ((group.name, range(1)) for group in groups))
    for number, group in enumerate(groups, FIRST_NODE + 1):
        yield record(number, "allreduce", group, 1, (tensor(number), tensor(number)), is_async=True)
    for number, group in enumerate(groups, FIRST_NODE + 1 + size):
        yield record(number, "wait", group, 1)


def calls_in_flight(size: int) -> Iterator[str]:
    """Buckets of one storage, none of which is waited for."""
    for number in range(FIRST_NODE, FIRST_NODE + size):
        bucket = tensor(number, storage=1, offset=8 * number)
        group = Group("0", 0, 0, 1, 1)
        yield record(number, "allreduce", group, number, (bucket, bucket), is_async=True)


def long_lists(size: int) -> Iterator[str]:
    first = joined([tensor(number + 1) for number in range(size)])
    second = joined([tensor(size + number + 1) for number in range(size)])
    yield node(FIRST_NODE, "aten::_foreach_sqrt(Tensor[] self) -> Tensor[]", [first], [second])
    whole = tensor(2 * size + 1, 8 * size)
    yield node(FIRST_NODE + 1, "aten::cat(Tensor[] tensors) -> Tensor", [second], [whole])


# Shapes that would take a careless reader or planner quadratic time, each with its full size.
SHAPES: dict[str, tuple[Callable[[int], Iterator[str]], int]] = {
    "nested labels": (chain("label"), 1_000_000),
    "nested operators": (chain(RELU), 1_000_000),
    "nested unknown operators": (chain("custom::wrap(Tensor self) -> Tensor"), 1_000_000),
    "groups": (many_groups, 100_000),
    "collectives in flight": (calls_in_flight, 200_000),
    "tensors in a list": (long_lists, 200_000),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", type=Path)
    kinds = parser.add_subparsers(dest="kind", required=True)
    job = kinds.add_parser("job", help="a folder with a tensor x pipeline x data parallel job")
    job.add_argument("mesh", type=int, nargs=3)
    job.add_argument("calls", type=int)
    rooted = kinds.add_parser("rooted", help="a folder with broadcasts and reduces")
    rooted.add_argument("ranks", type=int)
    rooted.add_argument("calls", type=int)
    repeated = kinds.add_parser("repeated", help="a gzipped trace, several times over")
    repeated.add_argument("source", type=Path)
    repeated.add_argument("times", type=int)
    shape = kinds.add_parser("shape", help="one rank's trace of an extreme shape")
    shape.add_argument("shape", choices=SHAPES)
    shape.add_argument("size", type=int)
    options = parser.parse_args()
    if options.kind == "job":
        write_parallel_job(options.target, options.mesh, options.calls)
    elif options.kind == "rooted":
        write_rooted_job(options.target, options.ranks, options.calls)
    elif options.kind == "repeated":
        write_repeated(options.source, options.target, options.times)
    else:
        with options.target.open("w") as out:
            out.writelines(document(SHAPES[options.shape][0](options.size)))


if __name__ == "__main__":
    main()
