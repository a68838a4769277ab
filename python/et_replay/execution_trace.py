"""The part of PARAM's et_replay.execution_trace that Chakra's trace linker uses."""

from dataclasses import dataclass, field

EXECUTION_TRACE_PROCESS_ANNOTATION = "[pytorch|profiler|execution_trace|process]"
EXECUTION_TRACE_THREAD_ANNOTATION = "[pytorch|profiler|execution_trace|thread]"


@dataclass(eq=False)
class Node:
    id: int
    name: str
    rf_id: int
    parent_id: int
    tid: int
    parent: "Node | None" = field(default=None, repr=False)
    children: "list[Node]" = field(default_factory=list, repr=False)


@dataclass(eq=False)
class ExecutionTrace:
    schema: str
    nodes: dict[int, Node] = field(repr=False)

    def get_nodes(self) -> dict[int, Node]:
        return self.nodes
