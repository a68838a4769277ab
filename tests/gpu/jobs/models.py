"""Jobs for one GPU, on unchanged frameworks. Each returns its step, which returns a number."""

from contextlib import nullcontext

import torch
from torch import nn
from torch.nn import functional

JOBS = {}


def job(build):
    JOBS[build.__name__] = build
    return build


def training(model, loss_of, autocast=None, optimizer=None):
    weights = [each for each in model.parameters() if each.requires_grad]
    optimizer = optimizer or torch.optim.AdamW(weights, lr=1e-4, fused=True)
    scaler = torch.amp.GradScaler(init_scale=8.0, enabled=autocast == torch.float16)

    def step():
        with torch.autocast("cuda", autocast) if autocast else nullcontext():
            loss = loss_of()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        return loss.detach()

    return step


def tokens(rows=8, length=1024):
    return torch.randint(3, 8000, (rows, length), device="cuda")


def language_model(kind="llama", dtype=torch.float32, **more):
    from transformers import AutoConfig, AutoModelForCausalLM

    sizes = {"hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 16, "num_key_value_heads": 4, "vocab_size": 8192}
    config = AutoConfig.for_model(kind, **sizes | more, use_cache=False)
    with torch.device("cuda"):
        return AutoModelForCausalLM.from_config(config, dtype=dtype)


def next_token(model, autocast=None, **batch):
    ids = tokens()
    return training(model, lambda: model(input_ids=ids, labels=ids, **batch).loss, autocast)


@job
def llama():
    return next_token(language_model(), torch.bfloat16)


@job
def llama_compiled():
    return next_token(torch.compile(language_model(dtype=torch.bfloat16)))


@job
def llama_reduce_overhead():
    return next_token(torch.compile(language_model(dtype=torch.bfloat16), mode="reduce-overhead"))


@job
def llama_lora():
    from peft import LoraConfig, get_peft_model

    model = language_model(dtype=torch.bfloat16)
    model.gradient_checkpointing_enable({"use_reentrant": False})
    return next_token(get_peft_model(model, LoraConfig(target_modules="all-linear")))


@job
def llama_offloaded():
    step = next_token(language_model(dtype=torch.bfloat16))

    def run():
        with torch.autograd.graph.save_on_cpu(pin_memory=True):
            return step()

    return run


@job
def mixtral():
    return next_token(language_model("mixtral", torch.bfloat16, intermediate_size=2048))


@job
def gpt2():
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(n_layer=4, vocab_size=8192, use_cache=False)
    return next_token(GPT2LMHeadModel(config).cuda(), torch.float16)


@job
def bert():
    from transformers import BertConfig, BertForMaskedLM

    torch.set_float32_matmul_precision("high")
    model = BertForMaskedLM(BertConfig(num_hidden_layers=4, vocab_size=8192)).cuda()
    ids = tokens(16, 512)
    mask = (torch.arange(512) < 512 - 16 * torch.arange(16)[:, None]).long().cuda()
    return training(model, lambda: model(input_ids=ids, attention_mask=mask, labels=ids).loss)


@job
def t5():
    from transformers import T5Config, T5ForConditionalGeneration

    config = T5Config(num_layers=2, vocab_size=8192, decoder_start_token_id=0)
    return next_token(T5ForConditionalGeneration(config).cuda(), torch.bfloat16)


@job
def generate():
    model, prompt = language_model(dtype=torch.bfloat16).eval(), tokens(4, 128)
    options = {"max_new_tokens": 8, "do_sample": True, "top_p": 0.9, "use_cache": True}
    return lambda: model.generate(prompt, pad_token_id=0, **options).sum()


def classifier(model, rows, autocast=None, layout=torch.contiguous_format):
    model = model.to("cuda", memory_format=layout)
    images = torch.randn(rows, 3, 224, 224, device="cuda").contiguous(memory_format=layout)
    labels = torch.randint(1000, (rows,), device="cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    return training(
        model, lambda: functional.cross_entropy(model(images), labels), autocast, optimizer
    )


@job
def resnet():
    from torchvision.models import resnet50

    return classifier(resnet50(), 48)


@job
def resnet_channels_last():
    from torchvision.models import resnet50

    torch.backends.cudnn.benchmark = True
    return classifier(resnet50(), 128, torch.bfloat16, torch.channels_last)


@job
def vit():
    from timm import create_model

    return classifier(create_model("vit_base_patch16_224", depth=6), 96, torch.bfloat16)


@job
def detection():
    from torchvision.models.detection import fasterrcnn_resnet50_fpn

    model = fasterrcnn_resnet50_fpn(weights_backbone=None, min_size=256, max_size=256).cuda()
    images = list(torch.rand(2, 3, 256, 256, device="cuda"))
    boxes = torch.tensor([[8.0, 8, 99, 120], [50, 60, 200, 220]], device="cuda")
    targets = [{"boxes": boxes, "labels": torch.tensor([1, 7], device="cuda")}] * 2
    return training(model, lambda: sum(model(images, targets).values()))


@job
def speech():
    rnn = nn.LSTM(256, 1024, 2, dropout=0.1, bidirectional=True).cuda()
    head = nn.Linear(2048, 32).cuda()
    frames, lengths = torch.randn(200, 64, 256, device="cuda"), 200 - torch.arange(64)
    text = torch.randint(1, 32, (64, 20), device="cuda")

    def loss_of():
        packed = rnn(nn.utils.rnn.pack_padded_sequence(frames, lengths))[0]
        scores = head(nn.utils.rnn.pad_packed_sequence(packed)[0]).log_softmax(-1)
        return functional.ctc_loss(scores, text, lengths, torch.full((64,), 20))

    return training(nn.ModuleList([rnn, head]), loss_of)


@job
def recommender():
    tables = nn.ModuleList(nn.EmbeddingBag(200_000, 128, sparse=bool(n % 2)) for n in range(4))
    top = nn.Sequential(nn.Linear(512, 1024), nn.ReLU(), nn.Linear(1024, 1), nn.Sigmoid())
    model = nn.ModuleList([tables, top]).cuda()
    ids = torch.randint(200_000, (4, 32768 * 8), device="cuda")
    offsets = torch.arange(0, 32768 * 8, 8, device="cuda")
    clicks = torch.randint(2, (32768, 1), device="cuda").float()

    def loss_of():
        pooled = [table(own, offsets) for table, own in zip(tables, ids, strict=True)]
        return functional.binary_cross_entropy(top(torch.cat(pooled, 1)), clicks)

    return training(model, loss_of, optimizer=torch.optim.SGD(model.parameters(), lr=1e-3))


@job
def graph_network():
    from torch_geometric.nn import GAT, GCN

    model = nn.ModuleList([GCN(128, 128, 2), GAT(128, 128, 2, heads=4)]).cuda()
    nodes = torch.randn(50_000, 128, device="cuda")
    edges = torch.randint(50_000, (2, 400_000), device="cuda")
    return training(model, lambda: model[1](model[0](nodes, edges), edges).square().mean())


def attending(attend, *shape):
    layer = nn.Linear(128, 3 * 128, device="cuda", dtype=torch.bfloat16)
    inputs = torch.randn(*shape, 128, device="cuda", dtype=torch.bfloat16)
    return training(layer, lambda: attend(*layer(inputs).chunk(3, -1)).float().square().mean())


@job
def flex_attention():
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    mask = create_block_mask(lambda _, __, q, k: q >= k, None, None, 4096, 4096)
    return attending(torch.compile(lambda *qkv: flex_attention(*qkv, block_mask=mask)), 4, 16, 4096)


@job
def packed_attention():
    from torch.nn.attention.varlen import varlen_attn

    ends = torch.tensor([0, 1024, 5120, 8192, 16384], dtype=torch.int32).cuda()
    return attending(lambda *qkv: varlen_attn(*qkv, ends, ends, 8192, 8192), 16384, 16)


@job
def float8():
    layer = nn.Linear(4096, 4096, device="cuda", dtype=torch.bfloat16)
    inputs = torch.randn(16384, 4096, device="cuda", dtype=torch.bfloat16)

    def scaled(tensor):
        scale = tensor.abs().amax(1, keepdim=True).float() / 448
        return (tensor / scale).to(torch.float8_e4m3fn), scale

    def loss_of():
        (left, rows), (right, columns) = scaled(inputs), scaled(layer.weight.detach())
        product = torch._scaled_mm(left, right.t(), rows, columns.t(), out_dtype=torch.bfloat16)
        return layer(product).square().mean()

    return training(layer, loss_of)


@job
def whole_step_graph():
    layers = nn.TransformerEncoderLayer(256, 4, batch_first=True, device="cuda")
    model = nn.TransformerEncoder(layers, 4, enable_nested_tensor=False)
    inputs = torch.randn(8, 128, 256, device="cuda")
    optimizer = torch.optim.AdamW(model.parameters(), capturable=True)
    step = training(model, lambda: model(inputs).square().mean(), optimizer=optimizer)
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        loss = step()
    graph.step = step  # The graph does not keep its weights and inputs alive.

    def launch():
        graph.replay()
        return loss

    return launch
