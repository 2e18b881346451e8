"""Layers and optimizers that take another path on an accelerator than on the CPU."""

import copy

import pytest
import torch
from support import assert_same, waits
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

CLOSE = {"rtol": 1e-4, "atol": 1e-5}


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_recurrent_layers_train_on_packed_sequences(kind, bias):
    def gradients(layer, x):
        output, _ = pad_packed_sequence(layer(pack_padded_sequence(x, [5, 3, 2]))[0])
        return output, torch.autograd.grad(output.square().sum(), list(layer.parameters()))

    layer, x = kind(4, 6, num_layers=2, bias=bias, bidirectional=True), torch.randn(5, 3, 4)
    assert_same(gradients(copy.deepcopy(layer).keel(), x.keel()), gradients(layer, x), **CLOSE)


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell])
def test_cells_pass_gradcheck_twice(kind):
    cell = kind(2, 3).double().keel()
    x = torch.randn(2, 2, dtype=torch.float64, device="keel", requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: cell(x, cell(x)), x)
    assert torch.autograd.gradgradcheck(lambda x: cell(x, cell(x)), x)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("masks", ["padding", "causal", "both", "none"])
def test_a_transformer_evaluates_with_masks(masks):
    def evaluate(model, x):
        padding = (torch.arange(5) >= torch.tensor([[5], [3]])).to(x.device) if masks in ("padding", "both") else None
        causal = torch.ones(5, 5, dtype=torch.bool, device=x.device).triu(1) if masks in ("causal", "both") else None
        with torch.no_grad():
            memory = model.encoder(x, mask=causal, src_key_padding_mask=padding)
            return memory, model.decoder(x, memory, tgt_mask=causal, memory_key_padding_mask=padding)

    model, x = nn.Transformer(8, 2, 2, 1, 16, batch_first=True).eval(), torch.randn(2, 5, 8)
    on_device = copy.deepcopy(model).keel()
    for _ in range(2):
        assert_same(evaluate(on_device, x.keel()), evaluate(model, x), **CLOSE)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_follows_cudas_lists(dtype):
    x = torch.randn(4, 4, device="keel")
    with torch.autocast("keel", dtype=dtype):
        low = x @ x
        assert {t.dtype for t in (low, F.linear(x, x), F.conv1d(x, x[None]), low.relu())} == {dtype}
        # On the CPU, autocast leaves most of these in the lower precision.
        wide = low.softmax(0), low.sum(), low.exp(), F.layer_norm(low, (4,)), torch.addcmul(low, low, x), low.norm()
        assert {t.dtype for t in wide} == {torch.float32}
        assert (x.cpu() @ x.cpu()).dtype == torch.float32
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            F.binary_cross_entropy(x.sigmoid(), x.sigmoid())
    assert_same(low, x.cpu().to(dtype) @ x.cpu().to(dtype))


@pytest.mark.parametrize("options", [{"foreach": False}, {"foreach": True}, {"fused": True}], ids=str)
def test_the_gradient_scaler_skips_overflowing_steps_and_then_trains(options):
    model, x = nn.Linear(4, 1).keel(), torch.randn(16, 4, device="keel")
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.05, **options)
    scaler = torch.keel.amp.GradScaler(init_scale=2.0**20)
    losses = []
    for _ in range(30):
        optimizer.zero_grad()
        with torch.keel.amp.autocast():
            loss = F.mse_loss(model(x), x[:, :1])
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
    assert losses[0] == losses[1]
    assert losses[-1] < losses[0] / 4
    assert scaler.get_scale() < 2.0**20


@pytest.mark.parametrize("options", [{"foreach": True}, {"fused": True}, {"capturable": True}], ids=str)
def test_a_changing_learning_rate_and_clipping_make_no_step_wait(options):
    model, x = nn.Linear(4, 4).keel(), torch.randn(3, 4, device="keel")
    optimizer = torch.optim.Adam(model.parameters(), **options)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    for _ in range(4):
        with waits() as waited:
            model(x).sum().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
    assert not waited
