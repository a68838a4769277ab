"""megatron-core's own GPT model, DDP, pipeline schedule and optimizer, as written for GPUs."""

import os

import torch
from megatron.core import parallel_state, tensor_parallel
from megatron.core.distributed import (
    DistributedDataParallel,
    DistributedDataParallelConfig,
    finalize_model_grads,
)
from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
from megatron.core.models.gpt.gpt_model import GPTModel
from megatron.core.optimizer import OptimizerConfig, get_megatron_optimizer
from megatron.core.pipeline_parallel.schedules import get_forward_backward_func
from megatron.core.transformer.transformer_config import TransformerConfig

SEQUENCE, VOCABULARY = 1024, 32000
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
torch.distributed.init_process_group("nccl")
parallel_state.initialize_model_parallel(2, 2)
tensor_parallel.model_parallel_cuda_manual_seed(0)
config = TransformerConfig(
    num_layers=4,
    hidden_size=2048,
    num_attention_heads=16,
    tensor_model_parallel_size=2,
    pipeline_model_parallel_size=2,
    bf16=True,
    params_dtype=torch.bfloat16,
    pipeline_dtype=torch.bfloat16,
    finalize_model_grads_func=finalize_model_grads,
)
model = GPTModel(
    config,
    get_gpt_layer_local_spec(),
    VOCABULARY,
    SEQUENCE,
    pre_process=parallel_state.is_pipeline_first_stage(),
    post_process=parallel_state.is_pipeline_last_stage(),
)
sharding = DistributedDataParallelConfig(use_distributed_optimizer=True)
model = DistributedDataParallel(config, sharding, model.cuda().bfloat16())
settings = OptimizerConfig(lr=1e-4, bf16=True, use_distributed_optimizer=True)
optimizer = get_megatron_optimizer(settings, [model])


def forward(_data, model):
    tokens = torch.randint(VOCABULARY, (1, SEQUENCE), device="cuda")
    positions = torch.arange(SEQUENCE, device="cuda")[None]
    return model(tokens, positions, None, labels=tokens), lambda losses: (losses.mean(), {})


for _ in range(10):
    model.zero_grad_buffer()
    optimizer.zero_grad()
    get_forward_backward_func()(
        forward_step_func=forward,
        data_iterator=None,
        model=model,
        num_microbatches=4,
        seq_length=SEQUENCE,
        micro_batch_size=1,
    )
    optimizer.step()
