import gzip
import json
import subprocess
from pathlib import Path

JOB = Path(__file__).parents[2] / "fixtures" / "fsdp_nccl_2r"


def test_chakras_linker_gives_our_operators_their_kernels(tmp_path):
    host, device, linked = tmp_path / "host.json", tmp_path / "kineto" / "0.json", tmp_path / "out"
    device.parent.mkdir()
    host.write_bytes(gzip.decompress((JOB / "rank-0.json.gz").read_bytes()))
    device.write_bytes(gzip.decompress((JOB / "rank-0.pt.trace.json.gz").read_bytes()))
    files = ["--chakra-host-trace", host, "--chakra-device-trace", device, "--output-file", linked]
    subprocess.run(["chakra_trace_link", "--rank", "0", *files], check=True)

    nodes = json.loads(linked.read_text())["nodes"]
    assert len(nodes) > len(json.loads(host.read_text())["nodes"])
    products = [node for node in nodes if node["name"] == "aten::addmm"]
    assert products and all("inclusive_dur" in node for node in products)
