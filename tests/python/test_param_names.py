import gzip
import json

import pytest

from et_replay.utils import load_execution_trace_file, read_dictionary_from_json_file


def test_nodes_are_those_that_pythons_own_reader_sees(fixtures):
    file = fixtures / "ddp_2r" / "rank-0.json.gz"
    document = json.loads(gzip.decompress(file.read_bytes()))
    assert read_dictionary_from_json_file(file) == document

    reached, waiting = {}, [load_execution_trace_file(file).get_nodes()[1]]
    while waiting:
        node = waiting.pop()
        reached[node.id] = (node.name, node.rf_id, node.parent_id)
        waiting += node.children
    assert reached == {
        node["id"]: (node["name"], node["attrs"][0]["value"], node["ctrl_deps"])
        for node in document["nodes"]
    }


def test_a_cut_file_is_refused_by_name(fixtures, tmp_path):
    (tmp_path / "cut.gz").write_bytes((fixtures / "ddp_2r" / "rank-0.json.gz").read_bytes()[:900])
    with pytest.raises(ValueError, match="cut.gz"):
        load_execution_trace_file(tmp_path / "cut.gz")
