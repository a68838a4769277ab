"""Trains a small Llama with Transformers' Trainer or with Lightning, and a DataLoader's workers."""

import sys
import tempfile

import torch
from models import language_model

model = language_model(hidden_size=512, intermediate_size=1024)
rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(8000, (256, 256))]

if sys.argv[1] == "transformers":
    from transformers import Trainer, TrainingArguments

    with tempfile.TemporaryDirectory() as folder:
        options = {"bf16": True, "gradient_accumulation_steps": 2, "dataloader_num_workers": 1}
        arguments = TrainingArguments(folder, max_steps=8, save_strategy="no", **options)
        Trainer(model, arguments, train_dataset=rows).train()
else:
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = model

        def training_step(self, batch):
            return self.model(**batch).loss

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    options = {"precision": "16-mixed", "gradient_clip_val": 1.0, "enable_checkpointing": False}
    trainer = lightning.Trainer(max_steps=12, devices=1, logger=False, **options)
    trainer.fit(Module(), torch.utils.data.DataLoader(rows, 8, num_workers=1, pin_memory=True))
