import pandas
import torch
import torchvision

import et_replay


def test_torchvisions_nms_is_certified_with_its_module(tmp_path):
    corners = torch.rand(200, 2) * 100
    boxes, scores = torch.cat([corners, corners + 20], dim=1), torch.rand(200)
    with et_replay.record(tmp_path):
        boxes[torchvision.ops.nms(boxes, scores, 0.5)].sum()
    assert et_replay.certify(tmp_path).verdict == "incomplete"
    certificate = et_replay.certify(tmp_path, imports=["torchvision"])
    assert certificate.verdict == "certified", certificate


def test_operators_go_into_a_data_frame(tmp_path):
    x = torch.ones(4, 4)
    with et_replay.record(tmp_path):
        torch.mm(torch.mm(x, x), x)
    frame = pandas.DataFrame(et_replay.load(tmp_path).operators)
    assert frame.groupby("name").flops.sum()["aten::mm"] == 2 * 128
