"""Prints the kernel that scaled_dot_product_attention chooses for each of many calls."""

import itertools
import warnings

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

warnings.simplefilter("ignore")
CUDNN, FLASH = SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION
EFFICIENT, MATH = SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH
CALLS = {
    "plain": {},
    "float16": {"dtype": torch.float16},
    "float32": {"dtype": torch.float32},
    "float64": {"dtype": torch.float64},
    **{f"head {size}": {"head": size} for size in (6, 20, 128, 192, 256, 512)},
    "other values": {"head": 192, "value_head": 128},
    "causal": {"is_causal": True},
    "causal, more keys": {"is_causal": True, "keys": 256},
    "one key": {"keys": 1},
    "dropout": {"dropout_p": 0.1},
    "mask": {"has_mask": True},
    "grouped": {"kv_heads": 2, "enable_gqa": True},
    "grouped with mask": {"kv_heads": 2, "enable_gqa": True, "has_mask": True},
    "grouped float32": {"kv_heads": 2, "enable_gqa": True, "dtype": torch.float32},
    "no batch": {"batch": ()},
}
ORDERS = {"default": None, "cudnn": [CUDNN, MATH], "efficient first": [EFFICIENT, FLASH, MATH]}


def choose(dtype=torch.bfloat16, head=64, keys=128, kv_heads=8, batch=(2,), **named):
    def make(*shape):
        return torch.empty(*batch, *shape, dtype=dtype, device="cuda", requires_grad=True)

    factors = make(8, 128, head), make(kv_heads, keys, head)
    value = make(kv_heads, keys, named.pop("value_head", head))
    mask = make(1, 128, keys).detach() if named.pop("has_mask", False) else None
    return SDPBackend(torch._fused_sdp_choice(*factors, value, mask, **named)).name


for (name, order), (call, named) in itertools.product(ORDERS.items(), CALLS.items()):
    if order is None:
        print(name, call, choose(**named))
        continue
    with sdpa_kernel(order, set_priority=True):
        print(name, call, choose(**named))
