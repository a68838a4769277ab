"""What trainers do on GPUs. The argument names a function, which checks what it can itself."""

import os
import sys

import torch
import torch.distributed as dist
from torch.nn import functional

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
weight = torch.nn.Parameter(torch.empty(1, 16, 4096, 64, device="cuda", dtype=torch.bfloat16))
optimizer = torch.optim.SGD([weight], lr=0.1)
small = torch.zeros(8, device="cuda")


def values():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import Shard, empty

    mesh = init_device_mesh("cuda", (dist.get_world_size(),))
    shards = empty(64, 16, device_mesh=mesh, placements=[Shard(0)])
    torch.nn.init.trunc_normal_(shards, a=-1, b=1)
    assert 0 < shards.to_local().abs().max() <= 1

    experts = torch.tensor([0, 2, 2, 3], device="cuda")
    counts = torch.histc(experts, bins=4, min=0, max=4)
    assert (counts.dtype, counts.tolist()) == (torch.int64, [1, 0, 2, 1])

    assert "CUDA" in torch.__config__.show()  # PyTorch Geometric reads this as it is imported.
    torch.distributions.Categorical(torch.empty(8, 50000, device="cuda").softmax(-1))

    default = torch.cuda.default_generators[torch.cuda.current_device()]
    copy, shared = default.clone_state(), default.graphsafe_get_state()
    first = torch.rand(4, device="cuda").tolist()
    assert shared.get_offset() == default.get_offset() > copy.get_offset()
    assert torch.rand(4, device="cuda", generator=copy).tolist() == first
    assert torch.rand(4, device="cuda").tolist() != first
    return weight


def checkpoint():
    import torch.distributed.checkpoint as dcp

    dcp.save({"number": torch.full((8,), 3.0, device="cuda")}, checkpoint_id="checkpoint")
    loaded = {"number": torch.zeros(8, device="cuda")}
    dcp.load(loaded, checkpoint_id="checkpoint")
    assert loaded["number"].tolist() == [3] * 8
    return weight


def cudnn_attention():
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.CUDNN_ATTENTION):
        return functional.scaled_dot_product_attention(weight, weight, weight)


def ragged_attention():
    q, ends = weight[0].transpose(0, 1), torch.tensor([0, 4096], dtype=torch.int32, device="cuda")
    return torch.ops.aten._flash_attention_forward(
        q, q, q, ends, ends, 4096, 4096, 0, False, False
    )[0]


def flex_attention():
    from torch.nn.attention.flex_attention import flex_attention as attend

    return torch.compile(attend)(weight, weight, weight)


def flex_window():
    from torch.nn.attention.flex_attention import create_block_mask
    from torch.nn.attention.flex_attention import flex_attention as attend

    window = torch.arange(4096, device="cuda") // 512
    mask = create_block_mask(lambda b, h, q, k: window[q] == window[k], None, None, 4096, 4096)
    return torch.compile(attend)(weight, weight, weight, block_mask=mask)


def products_on_streams():
    large = torch.empty(8192, 8192, device="cuda", dtype=torch.bfloat16)
    for _ in range(4):
        with torch.cuda.stream(torch.cuda.Stream()):
            large @ large
    return weight


def offloads():
    large = torch.empty(16384, 16384, device="cuda", dtype=torch.bfloat16)
    on_host = (large @ large).to("cpu", non_blocking=True)
    torch.cuda.current_stream().record_event().synchronize()
    on_host.mul_(2)
    return weight


def limits_itself():
    torch.cuda.set_per_process_memory_fraction(0.05)
    torch.empty(6 << 30, dtype=torch.uint8, device="cuda")
    return weight


def multiply():
    with torch.no_grad():
        product = weight.mT @ weight
    dist.all_reduce(product)


def captured(work=multiply):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph


def eager():
    multiply()
    return weight


def graph_of_each_step():
    captured().replay()
    return weight


def graph_after_warm_up(graphs=[]):  # noqa: B006
    if step == 2:
        graphs.append(captured())
    if step < 2:
        multiply()
    elif not (sys.argv[2:] == ["skips"] and step == 7 and dist.get_rank() == 1):
        graphs[0].replay()
    return weight


def read_in_graph():
    captured(lambda: weight.sum().item())


def describes_gpu():
    gpu = torch.cuda.get_device_properties()
    print(gpu.name, torch.cuda.get_device_capability(), gpu.total_memory >> 30)
    return weight


def compiled_chain():
    return torch.compile(lambda x: (x.float().exp() * x.float().sin()).sum())(weight)


def masked_rows():
    rows = torch.empty(1 << 17, 32, device="cuda")
    scores = rows.sum(-1)
    assert not (scores > 1e4).any()
    assert (rows.argmax(-1) == 3).any()  # Each expert gets tokens.
    return rows[scores > 0.5] @ torch.ones(32, 8, device="cuda", requires_grad=True)


@torch.compile
def scale(x, dims):
    sizes = x.float().abs().sqrt()
    return (sizes / sizes.amax(dims, keepdim=True)).bfloat16()


def compiled_scaling():
    large = torch.empty(1 << 15, 1 << 15, device="cuda", dtype=torch.bfloat16)
    scale(large, tuple(map(int, sys.argv[2:])))
    return weight


def many_small_kernels(graphs=[]):  # noqa: B006
    def launch():
        for _ in range(500):
            small.add_(1)

    if sys.argv[2] == "eager":
        launch()
    elif step == 0:
        graphs.append(captured(launch))
    else:
        graphs[0].replay()
    return weight


def grows_late():
    if step == 5:
        torch.empty(100 << 30, dtype=torch.uint8, device="cuda")  # too much
    return weight


for step in range(10):
    globals()[sys.argv[1]]().sum().backward()
    optimizer.step()
    optimizer.zero_grad()
