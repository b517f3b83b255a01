"""Real Hugging Face Trainer and Lightning jobs, on tiny models whose forward pass waits for the emulated GPU.

They accumulate gradients, evaluate, save checkpoints and draw their own progress bars, and know nothing of comppow.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path

STEP = ("gemm:8192x8192x10240",)
TOKENS = 8


def command(framework, *, folder, steps=1000, step=STEP, eval_every=100, accumulate=2, width=16, **more):
    """The job's command line. `step` is one batch's work for `emulated_job.Work`, and a step has `accumulate`.

    Seconds alone, as in `step=[0.01]`, need no emulated node. `width` sizes the model. `more` may give
    `eval_batches`, `epoch_steps`, and `checkpoint_s`: how long the file system takes over a checkpoint.
    The job writes the time of each optimizer step to `folder`/steps.
    """
    options = {"folder": str(folder), "steps": steps, "step": list(step), "eval_every": eval_every}
    options |= {"accumulate": accumulate, "width": width, **more}
    return [sys.executable, __file__, framework, json.dumps(options)]


class Job(argparse.Namespace):
    eval_batches = 5
    epoch_steps = 150
    checkpoint_s = 0.5

    def forward(self):
        if not any(isinstance(each, str) for each in self.step):
            time.sleep(sum(self.step))
            return
        from emulated_job import Work

        gpus = [int(index) for index in os.environ.get("ROCR_VISIBLE_DEVICES", "0").split(",")]
        Work(self.step, gpus, steps=1).wait(1)

    def stepped(self):
        with open(Path(self.folder) / "steps", "a") as file:
            print(time.time_ns(), file=file)

    def batches(self, count):
        import torch

        return [{"input_ids": row, "labels": row} for row in torch.randint(32, (count, TOKENS))]


def trainer(job):
    import transformers

    class Hooks(transformers.TrainerCallback):
        def on_optimizer_step(self, *_, **__):
            job.stepped()

        def on_save(self, *_, **__):
            time.sleep(job.checkpoint_s)

    sizes = {"vocab_size": 32, "n_positions": TOKENS, "n_embd": job.width, "n_layer": 1, "n_head": 1}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    model.register_forward_hook(lambda *_: job.forward())
    arguments = transformers.TrainingArguments(
        job.folder,
        max_steps=job.steps,
        per_device_train_batch_size=1,
        per_device_eval_batch_size=1,
        gradient_accumulation_steps=job.accumulate,
        eval_strategy="steps",
        eval_steps=job.eval_every,
        save_steps=job.eval_every,
        save_total_limit=1,
        logging_steps=10,
        report_to=[],
        use_cpu=True,
    )
    transformers.Trainer(
        model,
        arguments,
        train_dataset=job.batches(job.epoch_steps * job.accumulate),
        eval_dataset=job.batches(job.eval_batches),
        callbacks=[Hooks()],
    ).train()


def lightning(job):
    import lightning.pytorch as pl
    import torch
    from torch.utils.data import DataLoader

    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.Sequential(
                torch.nn.Embedding(32, job.width), torch.nn.Linear(job.width, 32)
            )

        def loss(self, batch, name):
            job.forward()
            loss = torch.nn.functional.cross_entropy(self.layers(batch["input_ids"][0]), batch["labels"][0])
            self.log(name, loss, prog_bar=True, batch_size=1)
            return loss

        def training_step(self, batch):
            return self.loss(batch, "loss")

        def validation_step(self, batch):
            return self.loss(batch, "val_loss")

        def optimizer_step(self, *arguments):
            super().optimizer_step(*arguments)
            job.stepped()

        def on_save_checkpoint(self, checkpoint):
            time.sleep(job.checkpoint_s)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    pl.Trainer(
        default_root_dir=job.folder,
        accelerator="cpu",
        max_steps=job.steps,
        accumulate_grad_batches=job.accumulate,
        val_check_interval=job.eval_every * job.accumulate,
        check_val_every_n_epoch=None,
        logger=False,
        callbacks=[pl.callbacks.ModelCheckpoint(every_n_train_steps=job.eval_every)],
    ).fit(
        Model(),
        DataLoader(job.batches(job.epoch_steps * job.accumulate)),
        DataLoader(job.batches(job.eval_batches)),
    )


if __name__ == "__main__":
    os.environ.update(OMP_NUM_THREADS="1", HF_HUB_OFFLINE="1")
    settings = Job(**json.loads(sys.argv[2]))
    os.makedirs(settings.folder, exist_ok=True)
    {"trainer": trainer, "lightning": lightning}[sys.argv[1]](settings)
