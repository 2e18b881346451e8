"""Training frameworks, as their users run them on one GPU."""

import accelerate
import lightning
import pytest
import torch
import transformers
from torch.utils.data import DataLoader, TensorDataset

TOKENS = torch.arange(16).repeat(32, 1)


@pytest.fixture(autouse=True)
def uses_the_device():
    torch.manual_seed(0)
    before = torch.keel.launch_stats()["queued"]
    yield
    assert torch.keel.launch_stats()["queued"] > before + 100
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)


def small_gpt2():
    config = transformers.GPT2Config(vocab_size=16, n_positions=16, n_embd=32, n_layer=1, n_head=2)
    return transformers.GPT2LMHeadModel(config)


@pytest.mark.parametrize("precision", [{}, {"bf16": True}, {"fp16": True}], ids=str)
def test_trainer_trains_evaluates_and_resumes(tmp_path, precision):
    data = [{"input_ids": row, "labels": row} for row in TOKENS]

    def trainer(steps):
        options = {"max_steps": steps, "save_steps": 4, "learning_rate": 1e-2, "disable_tqdm": True, **precision}
        return transformers.Trainer(
            small_gpt2(), transformers.TrainingArguments(tmp_path, **options), train_dataset=data
        )

    first = trainer(4)
    untrained = first.evaluate(data)["eval_loss"]
    first.train()
    second = trainer(8)
    second.train(resume_from_checkpoint=True)
    assert second.model.device.type == "cuda"
    assert second.evaluate(data)["eval_loss"] < first.evaluate(data)["eval_loss"] < untrained


def test_accelerate():
    accelerator, model = accelerate.Accelerator(mixed_precision="fp16"), small_gpt2()
    loader = DataLoader(TOKENS, batch_size=4, pin_memory=True)
    model, optimizer, loader = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), 1e-2), loader)
    losses = []
    for batch in loader:
        losses.append(model(batch, labels=batch).loss)
        accelerator.backward(losses[-1])
        accelerator.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    assert batch.is_cuda
    assert losses[-1] < losses[0]


def test_pipeline():
    def complete(**options):
        generator = transformers.pipeline("text-generation", "distilbert/distilgpt2", **options)
        return generator.device.type, generator("The keel of a ship", max_new_tokens=5, do_sample=False)

    assert complete() == ("cuda", complete(device="cpu")[1])


@pytest.mark.parametrize("precision", ["32-true", "16-mixed"])
def test_lightning(tmp_path, precision):
    class Regression(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.losses = torch.nn.Linear(16, 1), []

        def training_step(self, batch):
            assert batch[0].is_cuda
            loss = self.layer(batch[0]).square().mean()
            self.log("loss", loss)
            self.losses.append(loss.item())
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.05)

    model, loader = Regression(), DataLoader(TensorDataset(TOKENS / 16), batch_size=4, pin_memory=True)
    trainer = lightning.Trainer(max_epochs=2, precision=precision, default_root_dir=tmp_path, enable_progress_bar=False)
    trainer.fit(model, loader)
    assert model.losses[-1] < model.losses[0]
    assert Regression.load_from_checkpoint(trainer.checkpoint_callback.best_model_path).device.type == "cuda"
