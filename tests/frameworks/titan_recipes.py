"""Recipes for torchtitan's --module. A recipe's name is a model and its options, as llama3_tp2_flex."""

import json
import random
import re
from pathlib import Path

DEGREES = {
    "dp": "data_parallel_replicate_degree",
    "tp": "tensor_parallel_degree",
    "pp": "pipeline_parallel_degree",
    "cp": "context_parallel_degree",
    "ep": "expert_parallel_degree",
}


def write_assets(folder):
    """A tokenizer and a dataset, where torchtitan's debug models look for them."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = ["<bos>", "<eos>", *(f"w{number}" for number in range(1000))]
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(words[:2])
    assets = Path(folder, "tests/assets")
    for name in ("tokenizer", "c4_test"):
        (assets / name).mkdir(parents=True)
    tokenizer.save(str(assets / "tokenizer/tokenizer.json"))
    special = {"bos_token": words[0], "eos_token": words[1]}
    (assets / "tokenizer/tokenizer_config.json").write_text(json.dumps(special))
    draw = random.Random(0)
    texts = (" ".join(draw.choices(words[2:], k=draw.randint(700, 2000))) for _ in range(1500))
    lines = (json.dumps({"text": text}) for text in texts)
    (assets / "c4_test/data.json").write_text("\n".join(lines))


def base_recipe(model, **named):
    from torchtitan.models.llama3 import build_model_config
    from torchtitan_recipes.tests.models import deepseek_v3, gpt_oss, llama3, qwen3

    if model == "gptoss":
        return gpt_oss.gpt_oss_debugmodel_flex(parallelism=named["parallelism"])
    debug_models = {
        "llama3": llama3.llama3_debugmodel,
        "deepseek": deepseek_v3.deepseek_v3_debugmodel,
        "qwen3moe": qwen3.qwen3_moe_debug,
    }
    if model in debug_models:
        return debug_models[model](**named)
    config = llama3.llama3_debugmodel(seq_len=8192, **named)
    config.model = build_model_config(model.removeprefix("llama"), seq_len=8192, **named)
    config.loss.loss_fn.global_vocab_size = config.model.vocab_size
    config.training.num_tokens_per_microbatch_per_dp_rank = 8192
    return config


def with_context_parallelism(config, is_flex):
    from torchtitan.config.transform import ContextParallelTransform, apply_transforms
    from torchtitan.models.common import attention
    from torchtitan.models.common.attention import cp_attention

    attentions = (
        {attention.FlexInnerAttention: cp_attention.AllGatherKVFlexInnerAttention}
        if is_flex
        else {attention.VarlenInnerAttention: cp_attention.UlyssesVarlenInnerAttention}
    )
    return apply_transforms(config, [ContextParallelTransform(inner_attention_map=attentions)])


def recipe(model, *options):
    from torchtitan.components.checkpointer import CheckpointManager
    from torchtitan.config.parallelism import ParallelismConfig
    from torchtitan.distributed.activation_remat import FullActivationRematConfig

    found = filter(None, (re.fullmatch(r"(\wp)(\d+)", each) for each in options))
    degrees = {DEGREES[each[1]]: int(each[2]) for each in found}
    context = degrees.pop(DEGREES["cp"], 1)  # A recipe is valid only once its attention is changed.
    parallelism = ParallelismConfig(
        **degrees,
        pipeline_parallel_schedule="Interleaved1F1B" if "interleaved" in options else "1F1B",
        num_pp_microbatches=2 * degrees.get(DEGREES["pp"], 0) or 1,
    )
    attention = "flex" if "flex" in options else "varlen"
    config = base_recipe(model, parallelism=parallelism, attn_backend=attention)
    config.training.disable_cuda_graphs |= "nographs" in options
    if "fullac" in options:
        config.activation_remat = FullActivationRematConfig()
    if "saves" in options or "asyncsaves" in options:
        mode = "disabled" if "saves" in options else "async"
        config.checkpointer = CheckpointManager.Config(interval=5, async_mode=mode)
    if context > 1:
        config.parallelism.context_parallel_degree = context
        config = with_context_parallelism(config, is_flex="flex" in options)
    return config


def __getattr__(name):
    if name.startswith("_"):
        raise AttributeError(name)
    return lambda: recipe(*name.split("_"))
