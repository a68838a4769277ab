"""The part of PARAM's et_replay.utils that Chakra's trace linker uses. Files may be gzipped."""

import json
import os
from typing import Any

from . import _reader
from .execution_trace import ExecutionTrace, Node


def read_dictionary_from_json_file(file_path: str | os.PathLike[str]) -> Any:
    return json.loads(_reader.read_unzipped(file_path))


def load_execution_trace_file(et_file_path: str | os.PathLike[str]) -> ExecutionTrace:
    """Raises ValueError if the file is not a complete trace."""
    schema, rows = _reader.read_nodes(et_file_path)
    nodes = {row[0]: Node(*row[:-1]) for row in rows}
    root = next((nodes[row[0]] for row in rows if row[-1]), None)
    for node in nodes.values():
        # PyTorch sometimes drops a node. Its children go under the root, to stay reachable.
        parent = nodes.get(node.parent_id, root)
        if parent is not None and parent is not node:
            node.parent = parent
            parent.children.append(node)
    return ExecutionTrace(schema, nodes)
