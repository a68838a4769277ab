import json
import os
import subprocess
from pathlib import Path


def test_chakras_linker_gives_our_operators_their_times(tmp_path):
    job = Path(os.environ["EXAMPLE_JOB"])  # As examples/record_job wrote it.
    host, device, linked = job / "rank-0.json", job / "kineto-0.json", tmp_path / "linked.json"
    files = ["--chakra-host-trace", host, "--chakra-device-trace", device, "--output-file", linked]
    subprocess.run(["chakra_trace_link", "--rank", "0", *files], check=True)

    nodes = json.loads(linked.read_text())["nodes"]
    products = [node for node in nodes if node["name"] == "aten::addmm"]
    assert len(products) == 2 and all(node["inclusive_dur"] > 0 for node in products)
