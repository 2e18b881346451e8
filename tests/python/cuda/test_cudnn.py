"""cuDNN's rules, and the lifetime of compiled graphs' results."""

import pytest
import torch
import torch.nn.functional as F
from test_rules import deterministic
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
@pytest.mark.parametrize("packed", [False, True])
def test_a_recurrent_backward_needs_training_mode(kind, packed):
    layers = kind(3, 4, batch_first=True).cuda().eval()

    def output():
        x = torch.ones(2, 5, 3, device="cuda")
        return layers(nn.utils.rnn.pack_padded_sequence(x, [5, 3], True))[0].data if packed else layers(x)[0]

    with pytest.raises(RuntimeError, match="cudnn RNN backward can only be called in training mode"):
        output().sum().backward()
    result = output()
    assert torch.autograd.grad(result.sum(), result)[0].eq(1).all()
    with torch.backends.cudnn.flags(enabled=False):
        output().sum().backward()
    layers.train()
    output().sum().backward()


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(3, 4, 2, bidirectional=True, batch_first=True),
        lambda: nn.LSTM(3, 4, 2, bias=False, proj_size=2),
        lambda: nn.GRU(3, 4, 3, bidirectional=True),
        lambda: nn.RNN(3, 4, nonlinearity="relu"),
    ],
)
@pytest.mark.parametrize("packed", [False, True])
def test_recurrent_layers_have_the_cpus_results_and_gradients(make, packed):
    def run(layers, x):
        x = x.clone().requires_grad_()
        given = nn.utils.rnn.pack_padded_sequence(x, [3, 5, 1, 5, 2], enforce_sorted=False) if packed else x
        output, last = layers(given)
        results = [output.data if packed else output, *(last if isinstance(last, tuple) else [last])]
        return results, torch.autograd.grad(sum(each.sin().sum() for each in results), [x, *layers.parameters()])

    layers, x = make(), torch.randn(5, 5, 3)
    expected = run(layers, x)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        torch.testing.assert_close(run(layers.cuda(), x.cuda()), expected, check_device=False)


def test_an_lstm_keeps_only_its_output_and_cudnns_reserve():
    layer, x = nn.LSTM(256, 256).cuda(), torch.ones(64, 16, 256, device="cuda")
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    output = layer(x)[0]
    kept = torch.cuda.memory_stats()["requested_bytes.all.current"] - before
    assert kept / output.nbytes == pytest.approx(1 + 5, abs=0.1)
    with torch.inference_mode(), torch.autocast("cuda"):
        assert layer(x)[0].dtype == torch.float16


@pytest.mark.parametrize(
    ("make", "measured"),
    [
        (lambda: nn.LSTM(128, 256, 3), 104.3),
        (lambda: nn.GRU(128, 256, 3, bidirectional=True), 232.8),
        (lambda: nn.GRU(128, 256), 46.8),
    ],
)
def test_a_recurrent_layers_peak_is_near_an_h200s(make, measured):
    layers, x = make().cuda(), torch.ones(100, 32, 128, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    layers(x)
    peak = torch.cuda.memory_stats()["requested_bytes.all.peak"] - before
    assert peak / 2**20 == pytest.approx(measured, rel=0.05)


def test_a_recurrent_layer_waits_in_neither_pass():
    layer, x = nn.GRU(4, 4, 2).cuda(), torch.ones(3, 2, 4, device="cuda")
    torch.autograd.grad(layer(x)[0].sum(), layer.weight_hh_l1)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        layer(x)[0].sum().backward()
    graph.replay()
    assert layer.weight_hh_l1.grad.ne(0).any()


def test_an_lstm_uses_tf32_unless_that_is_off():
    layer, x = nn.LSTM(8, 8), torch.randn(4, 2, 8)
    expected = layer(x)[0]
    assert 1e-5 < (layer.cuda()(x.cuda())[0].cpu() - expected).abs().max() < 1e-2
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        torch.testing.assert_close(layer(x.cuda())[0].cpu(), expected)


def test_a_recurrent_layer_has_no_second_backward():
    layers, x = nn.GRU(3, 4).cuda(), torch.ones(5, 2, 3, device="cuda", requires_grad=True)

    def penalty():
        return torch.autograd.grad(layers(x)[0].sum(), x, create_graph=True)[0].norm()

    with pytest.raises(RuntimeError, match="Double backwards is not supported for CuDNN RNNs"):
        penalty().backward()
    with torch.backends.cudnn.flags(enabled=False):
        penalty().backward()


@pytest.mark.parametrize("lengths", [list, lambda numbers: torch.tensor(numbers, dtype=torch.int32).cuda()])
def test_cudnns_ctc_loss_is_deterministic(lengths):
    scores, targets = torch.randn(6, 2, 4, requires_grad=True), torch.tensor([1, 2, 3], dtype=torch.int32)

    def gradient(device, lengths):
        loss = F.ctc_loss(scores.to(device).log_softmax(2), targets, lengths([6, 6]), lengths([2, 1]))
        return torch.autograd.grad(loss, scores)

    with deterministic(), torch.backends.cudnn.flags(enabled=True):
        torch.testing.assert_close(gradient("cuda", lengths), gradient("cpu", list))


def test_batch_norm_takes_narrow_statistics():
    x, weight = torch.randn(8, 3).bfloat16(), torch.ones(3, device="cuda", requires_grad=True)
    mean, variance = torch.zeros(3).bfloat16().cuda(), torch.ones(3).bfloat16().cuda()
    F.batch_norm(x.cuda(), mean, variance, weight, training=True, momentum=1).sum().backward()
    torch.testing.assert_close(mean.cpu(), x.mean(0))


@pytest.fixture
def step():
    torch.compiler.reset()
    return torch.compile(nn.Linear(4, 4).cuda(), mode="reduce-overhead")


def test_the_next_step_overwrites_a_result_and_its_views(step):
    x = torch.ones(2, 4, device="cuda")
    with torch.no_grad():
        row = step(x)[0]
        kept = row.clone()
        assert step(x)[0].equal(kept)
    with pytest.raises(RuntimeError, match="overwritten by a subsequent run"):
        row.sum()


def test_results_live_until_their_backward(step):
    x = torch.ones(2, 4, device="cuda")
    first, second = step(x), step(x)
    (first + second).sum().backward()
    assert first.equal(second)
    step(x).sum().backward()
    with pytest.raises(RuntimeError, match="overwritten by a subsequent run"):
        first.tolist()


def test_a_graph_that_changes_its_input_is_not_captured():
    step = torch.compile(lambda x: x.add_(1) * 2, mode="reduce-overhead")
    x = torch.zeros(1, device="cuda")
    assert torch.cat([step(x), step(x)]).tolist() == [2, 4]


def test_one_marked_step_may_have_several_calls(step):
    x = torch.ones(2, 4, device="cuda")
    with torch.no_grad():
        torch.compiler.cudagraph_mark_step_begin()
        assert step(x).equal(step(x))
