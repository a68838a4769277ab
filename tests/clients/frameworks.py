"""Training scripts as each framework's users write them: frameworks.py NAME, under torchrun."""

import functools
import os
import sys
import time

import torch
from torch import nn


def layers():
    return nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32))


def trainer():
    import transformers

    config = transformers.GPT2Config(n_layer=2, n_head=2, n_embd=32, vocab_size=100, n_positions=16)
    data = [{"input_ids": row, "labels": row} for row in torch.randint(100, (64, 16))]
    arguments = transformers.TrainingArguments(
        "out",
        max_steps=4,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        logging_steps=1,
        save_strategy="no",
        use_cpu=True,
        ddp_backend="gloo",
        report_to=[],
    )
    transformers.Trainer(
        transformers.GPT2LMHeadModel(config), arguments, train_dataset=data
    ).train()


def resumes():
    """Saves each step, keeps two checkpoints, and goes on from the latest."""
    import transformers

    config = transformers.GPT2Config(n_layer=1, n_embd=256, n_head=2, vocab_size=1024)
    data = [{"input_ids": row, "labels": row} for row in torch.randint(1024, (64, 16))]
    is_resumed = os.path.isdir("out")
    arguments = transformers.TrainingArguments(
        "out",
        max_steps=9 if is_resumed else 2,
        save_steps=1,
        save_total_limit=2,
        use_cpu=True,
        ddp_backend="gloo",
        report_to=[],
    )

    class ListsCheckpoints(transformers.TrainerCallback):
        def on_save(self, *_, **__):
            print("sees", *sorted(os.listdir("out")))

    model = transformers.GPT2LMHeadModel(config)
    trainer = transformers.Trainer(
        model, arguments, train_dataset=data, callbacks=[ListsCheckpoints]
    )
    trainer.train(resume_from_checkpoint=is_resumed)


def lightning():
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = layers()

        def training_step(self, batch):
            loss = self.layers(batch).square().mean()
            self.log("loss", loss, sync_dist=True)
            return loss

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", max_steps=4, enable_checkpointing=False
    ).fit(Model(), torch.utils.data.DataLoader(torch.randn(64, 32), 4))


def zero(stage):
    import deepspeed

    deepspeed.init_distributed("gloo")
    config = {
        "train_micro_batch_size_per_gpu": 4,
        "gradient_clipping": 1.0,
        "zero_optimization": {"stage": stage, "stage3_param_persistence_threshold": 0},
    }
    torch.manual_seed(0)
    model = layers()
    optimizer = torch.optim.AdamW([{"params": each.parameters()} for each in model[::2]])
    engine = deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]
    torch.manual_seed(engine.global_rank)
    for _ in range(4):
        engine.backward(engine(torch.randn(4, 32)).square().mean())
        engine.step()


zero1, zero2, zero3 = (functools.partial(zero, stage) for stage in (1, 2, 3))
globals()[sys.argv[1]]()
time.sleep(1)  # Gloo's threads abort the process if they are still freeing tensors as Python exits.
