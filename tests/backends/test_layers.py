"""Each layer that a stack runs in its own way against torch's, and members that differ in widths and rates."""

import contextlib
from unittest.mock import patch

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import distributions, nn
from torch.nn import functional

import mlgym
from mlgym.backends.torch.draws import KeyedDraws
from mlgym.backends.torch.kernels import products
from mlgym.backends.torch.quick_kernels import QuickKernels
from mlgym.backends.torch.settings import cpu_settings
from support.runs import assert_same_run, blobs, small, stack_sizes, sweep, train, weights

STEPS, INPUTS = 5, 3


def same_as_plain(tmp_path, **changes):
    """Whole runs in float64. Gives the fast paths of the one stack."""
    base = {"precision": "float64", "epochs": 3, "seed": sweep(0, 1), "data": blobs(tmp_path, shape=(STEPS, INPUTS))}
    # A bias before BatchNorm has a gradient of pure rounding, which Adam blows up unless `eps` is well above it.
    config = small(tmp_path, **base | {"optimizer": {"use": "adam", "lr": 0.02, "eps": 1e-5}} | changes)
    stacked = train(config, tmp_path / "stacked")
    assert_same_run(stacked, train(config, tmp_path / "plain", plain=True), 1e-8)
    assert stack_sizes(stacked) == [len(stacked.state.jobs)]
    return stacked


def fast_paths(results):
    return next(iter(results.state.jobs.values())).result.fast_paths


def model(make, apply, features):
    """`apply(layer, x)` on `make(rate)`, and a linear layer on that."""

    @mlgym.register("model", "layered")
    class Layered(nn.Module):
        def __init__(self, rate: float):
            super().__init__()
            self.layer, self.head = make(rate), nn.Linear(features, 2)

        def forward(self, x):
            return self.head(apply(self.layer, x))

    return {"use": "layered", "rate": sweep(0.1, 0.4)}


def last_output(layer, x):
    return layer(x)[0][:, -1]


def last_states(layer, x):
    states = layer(x.transpose(0, 1))[1]
    return sum(states)[-1] if isinstance(states, tuple) else states[-1]


def unrolled(cell, x):
    state = None
    for step in x.unbind(1):
        state = cell(step, state)
    return sum(state) if isinstance(state, tuple) else state


def masked_attention(layer, x):
    later = torch.ones(STEPS, STEPS, dtype=torch.bool).triu(1)
    hidden = functional.pad(x[:, 1:, 0] > 1, (1, 0))
    output, attention = layer(x, x, x, key_padding_mask=hidden, attn_mask=later)
    return output.mean(1) + attention[:, -1, :INPUTS]


def blind_attention(dropout, x):
    """Some queries may see no key at all."""
    x = x[:, None]
    visible = x[..., :1] + x[..., :1].mT > 0
    return functional.scaled_dot_product_attention(x, x, x, visible, dropout.p if dropout.training else 0.0)[:, 0, 0]


def sampled(layers, x):
    mean, spread = layers[0](layers[1](x.flatten(1))).chunk(2, 1)
    posterior = distributions.Normal(mean, functional.softplus(spread))
    choice = distributions.Categorical(logits=mean)
    value = posterior.rsample() + posterior.sample() + distributions.Uniform(0.0, 1.0).sample((2,))
    value = value + distributions.Bernoulli(logits=spread).sample() + functional.gumbel_softmax(mean)
    extra = distributions.kl_divergence(posterior, distributions.Normal(0.0, 1.0)).sum(1) + choice.log_prob(
        choice.sample()
    )
    return value + 0.1 * extra[:, None]


def convolutions(rate):
    first, second = (
        nn.Conv1d(STEPS, 4, 2, padding="same", dilation=2),
        nn.Conv1d(4, 3, 2, stride=2, padding=1, bias=False),
    )
    return nn.Sequential(first, nn.BatchNorm1d(4), nn.ReLU(inplace=True), nn.Dropout(rate), second)


def tokens(layers, x):
    return layers[1](layers[0]((x + 1.5).clamp(0, 3).long())).flatten(1)


BOTH_WAYS = {"num_layers": 2, "bidirectional": True, "batch_first": True}
LAYERS = {
    "gru": (lambda p: nn.GRU(INPUTS, 4, dropout=p, **BOTH_WAYS), last_output, 8),
    "lstm": (lambda p: nn.LSTM(INPUTS, 4, dropout=p, **BOTH_WAYS), last_output, 8),
    "rnn": (lambda p: nn.RNN(INPUTS, 4, dropout=p, **BOTH_WAYS), last_output, 8),
    "relu_rnn": (lambda p: nn.RNN(INPUTS, 4, 2, "relu", dropout=p), last_states, 4),
    "gru_without_bias": (lambda p: nn.GRU(INPUTS, 4, 2, bias=False, dropout=p), last_states, 4),
    "lstm_states": (lambda p: nn.LSTM(INPUTS, 4, 3, dropout=p), last_states, 4),
    "gru_cell": (lambda _: nn.GRUCell(INPUTS, 4), unrolled, 4),
    "lstm_cell": (lambda _: nn.LSTMCell(INPUTS, 4), unrolled, 4),
    "rnn_cell": (lambda _: nn.RNNCell(INPUTS, 4, bias=False), unrolled, 4),
    "transformer": (
        lambda p: nn.TransformerEncoderLayer(INPUTS, 3, 6, p, batch_first=True),
        lambda f, x: f(x).mean(1),
        3,
    ),
    "causal_transformer": (
        lambda p: nn.TransformerEncoderLayer(INPUTS, 1, 6, p, "gelu", batch_first=True, norm_first=True),
        lambda f, x: f(x, nn.Transformer.generate_square_subsequent_mask(STEPS, dtype=x.dtype), is_causal=True)[:, -2],
        3,
    ),
    "masked_attention": (lambda p: nn.MultiheadAttention(INPUTS, 1, p, batch_first=True), masked_attention, 3),
    "blind_attention": (nn.Dropout, blind_attention, 3),
    "distributions": (lambda p: nn.ModuleList([nn.Linear(STEPS * INPUTS, 4), nn.Dropout(p)]), sampled, 2),
    "convolutions": (convolutions, lambda f, x: f(x).view(len(x), -1), 6),
    "embedding": (lambda p: nn.ModuleList([nn.Embedding(4, 2, padding_idx=0), nn.Dropout(p)]), tokens, 30),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_stack_with_a_rate_for_each_member(tmp_path, name):
    paths = fast_paths(same_as_plain(tmp_path, model=model(*LAYERS[name])))
    assert (paths["stack"], paths["replay"]) == ("yes", "yes")


@pytest.mark.parametrize("name", ["lstm", "convolutions", "transformer"])
def test_a_lone_job_is_replayed_with_its_quicker_layers(tmp_path, name):
    paths = fast_paths(same_as_plain(tmp_path, model=model(*LAYERS[name]) | {"rate": 0.1}, seed=0))
    assert paths["replay"] == "yes"


def test_a_lone_lstm_in_float32_is_replayed(tmp_path):
    """Only then does torch run it with oneDNN."""
    layered = model(lambda _: nn.LSTM(INPUTS, 4, batch_first=True), last_output, 4) | {"rate": 0.1}
    config = small(tmp_path, model=layered, epochs=3, data=blobs(tmp_path, shape=(STEPS, INPUTS)))
    replayed = train(config, tmp_path / "replayed")
    assert fast_paths(replayed)["replay"] == "yes"
    assert_same_run(replayed, train(config, tmp_path / "plain", plain=True), 1e-4)


def test_a_lone_job_is_scored_without_gradients_also_in_an_audit(tmp_path):
    layered = model(lambda _: nn.Linear(6, 4), lambda f, x: f(x) * (1 + (f.training != torch.is_grad_enabled())), 4)
    results = train(small(tmp_path, model=layered | {"rate": 0.1}, epochs=16), tmp_path / "run")
    assert fast_paths(results)["replay"] == "yes"


def test_a_deep_lstm_stacks(tmp_path):
    layered = model(lambda _: nn.LSTM(INPUTS, 40, 2, batch_first=True), last_output, 40) | {"rate": 0.1}
    config = small(tmp_path, model=layered, epochs=1, batch_size=48, seed=sweep(0, 1))
    assert stack_sizes(train(config | {"data": blobs(tmp_path, shape=(12, INPUTS))}, tmp_path / "run")) == [2]


def assert_quick_equals_torch(layer, call, x):
    """Outputs and all gradients of three members, which share `x` unless it has a further axis."""
    weights = {name: torch.randn(3, *weight.shape, dtype=x.dtype) / 4 for name, weight in layer.named_parameters()}
    leaves = [tensor.requires_grad_() for tensor in (x, *weights.values())]

    def one(values, x):
        return call(lambda *given: torch.func.functional_call(layer, values, given), x)

    def quickly(values, x):
        with QuickKernels(torch.tensor(1, dtype=torch.int32)):
            return one(values, x)

    stacked = torch.vmap(quickly, (0, 0 if x.ndim == 4 else None))(weights, x)
    alone = torch.stack([one({n: w[m] for n, w in weights.items()}, x[m] if x.ndim == 4 else x) for m in range(3)])
    found, wanted = ([out, *torch.autograd.grad(out.sin().sum(), leaves)] for out in (stacked, alone))
    torch.testing.assert_close(found, wanted)


@contextlib.contextmanager
def in_blocks(**limits):
    """As on a processor where OpenBLAS multiplies small matrices without packing them."""
    with patch.multiple(products, HAS_AVX512=True, mkl_is_slow=lambda: True, **limits), cpu_settings(threads=1):
        yield


SIZES = st.sampled_from([1, 2, 3, 40])  # the largest takes other products than small ones


@settings(max_examples=40)
@given(st.sampled_from([nn.GRU, nn.LSTM, nn.RNN]), SIZES, SIZES, SIZES, st.integers(1, 3), st.booleans(), st.booleans())
def test_recurrent_layers_of_any_size(kind, rows, inputs, width, length, bias, shared):
    def call(layer, x):
        outputs, last = layer(x)
        return outputs + (sum(last) if kind is nn.LSTM else last).sum(0)

    torch.manual_seed(0)
    x = torch.randn(*[3] * (not shared), length, rows, inputs, dtype=torch.float64)
    assert_quick_equals_torch(kind(inputs, width, 2, bias=bias).double(), call, x)


@settings(max_examples=60)
@given(SIZES, SIZES, st.integers(0, 4), st.tuples(*[st.integers(1, 3)] * 3, st.integers(0, 5)), st.booleans())
def test_convolutions_of_any_size(rows, channels, longer, numbers, shared):
    size, stride, dilation, padding = numbers
    length = max(1, (size - 1) * dilation + 1 - 2 * padding) + longer
    torch.manual_seed(0)
    x = torch.randn(*[3] * (not shared), rows, channels, length, dtype=torch.float64)
    layer = nn.Conv1d(channels, 2, size, stride, padding, dilation).double()
    with in_blocks():
        assert_quick_equals_torch(layer, lambda layer, x: layer(x), x)


@settings(max_examples=30)
@given(st.sampled_from([24, 47, 48, 75, 240]), SIZES, SIZES, st.booleans())
def test_products_in_blocks_of_rows(rows, inputs, outputs, shared):
    torch.manual_seed(0)
    x = torch.randn(*[3] * (not shared), 2, rows, inputs, dtype=torch.float64)
    with in_blocks(UNPACKED_PRODUCT=50 * inputs * outputs):
        assert_quick_equals_torch(nn.Linear(inputs, outputs).double(), lambda layer, x: layer(x), x)


def test_a_gradient_penalty_passes_through_a_quicker_convolution():
    torch.manual_seed(0)
    layers, x = convolutions(0.0).double(), torch.randn(5, STEPS, INPUTS, dtype=torch.float64, requires_grad=True)

    def penalty_gradients(mode):
        with mode:
            (slope,) = torch.autograd.grad(layers(x).sin().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), [layers[0].weight, layers[-1].weight])

    quick = penalty_gradients(QuickKernels(torch.tensor(1, dtype=torch.int32)))
    torch.testing.assert_close(quick, penalty_gradients(contextlib.nullcontext()))


def test_a_number_that_differs_between_members_may_decay(tmp_path):
    @mlgym.register("model", "decaying")
    class Decaying(nn.Linear):
        def __init__(self, gain: float):
            super().__init__(6, 2)
            self.gain, self.steps = gain, 0

        def forward(self, x):
            return super().forward(x) * self.gain

        def after_step(self):
            self.steps += 1
            if self.steps == 14:
                self.gain *= 0.5

    config = small(tmp_path, precision="float64", epochs=5, model={"use": "decaying", "gain": sweep(1.0, 2.0)})
    default = train(config, tmp_path / "default")
    assert_same_run(default, train(config, tmp_path / "plain", plain=True), 1e-8)
    assert sorted(default.model(job).model.gain for job in default.state.jobs) == [0.5, 1.0]


@pytest.mark.parametrize("name", ["gru", "lstm", "transformer", "masked_attention", "blind_attention"])
def test_with_its_draws_keyed_a_layer_is_still_torchs(name):
    """At a rate too small to drop anything, the written-out forms must give what torch gives."""
    torch.manual_seed(0)
    make, apply, _ = LAYERS[name]
    layer, x = make(1e-12).double(), torch.randn(7, STEPS, INPUTS, dtype=torch.float64)
    with KeyedDraws(torch.tensor(1, dtype=torch.int32)):
        keyed = apply(layer, x)
    torch.testing.assert_close(keyed, apply(layer, x))


def test_inputs_that_are_dicts(tmp_path):
    @mlgym.register("collator", "named")
    def named(rows):
        x = torch.stack([torch.as_tensor(sample) for sample, _ in rows])
        return {"first": x[:, 0], "rest": x[:, 1:]}, [target for _, target in rows]

    layered = model(lambda _: nn.Linear(INPUTS, 3), lambda f, x: f(x["first"]) * x["rest"].mean(1), 3)
    paths = fast_paths(same_as_plain(tmp_path, model=layered | {"rate": 0.1}, collator="named", preprocess=[]))
    assert (paths["stack"], paths["replay"]) == ("yes", "yes")


@pytest.mark.parametrize(
    ("settings", "changes"),
    [
        ({"activation": "relu", "dropout": sweep(0.1, 0.5)}, {}),
        ({"activation": "sigmoid"}, {"optimizer": {"use": "adam", "lr": 0.02, "weight_decay": 0.1}}),
        ({"batch_norm": True, "dropout": 0.2}, {"clip_norm": 0.3}),
        ({"activation": "sigmoid"}, {"optimizer": {"use": "sgd", "lr": 0.1, "momentum": 0.9}, "accumulate": 2}),
        ({}, {"epochs": 8, "early_stopping": {"use": "patience", "epochs": 1}}),
    ],
    ids=["dropout", "weight_decay", "batch_norm", "accumulate", "early_stopping"],
)
def test_widths_are_padded(tmp_path, settings, changes):
    mlp = {"use": "mlp", "hidden": [sweep(3, 9), sweep(7, 4)]} | settings
    results = same_as_plain(tmp_path, model=mlp, **changes)
    assert fast_paths(results)["stack"] == "yes"
    for job in results.state.jobs.values():
        widths = results.state.configs[job.config].job_config["model"]["hidden"]
        assert weights(results, job.id)["predictor.model.layers.0.weight"].shape == (widths[0], STEPS * INPUTS)
        assert results.model(job.id).model.layers[-1].weight.shape == (2, widths[1])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda net, h: functional.layer_norm(h, h.shape[1:]),
        lambda net, h: h.softmax(1),
        lambda net, h: h / net.width,
        lambda net, h: h - (net.steps - 12).clamp(0, 1) * h.mean(1, keepdim=True),
    ],
    ids=["layer_norm", "softmax", "reads_the_width", "late_mean"],
)
def test_widths_are_not_padded_where_that_would_show(tmp_path, spoil):
    @mlgym.register("model", "spoilt")
    class Spoilt(nn.Module):
        def __init__(self, width: int):
            super().__init__()
            self.first, self.head, self.width = nn.Linear(6, width), nn.Linear(width, 2), width
            self.register_buffer("steps", torch.zeros(()))

        def forward(self, x):
            return self.head(spoil(self, self.first(x).sigmoid()))

        def after_step(self):
            self.steps += 1

    config = small(tmp_path, precision="float64", seed=sweep(0, 1), model={"use": "spoilt", "width": sweep(3, 5)})
    stacked = train(config, tmp_path / "stacked")
    assert stack_sizes(stacked) == [2, 2]
    assert_same_run(stacked, train(config, tmp_path / "plain", plain=True), 1e-8)


def test_members_may_differ_in_epochs(tmp_path):
    results = same_as_plain(tmp_path, epochs=sweep(2, 5, 3))
    assert sorted(job.result.trained for job in results.state.jobs.values()) == [2, 2, 3, 3, 5, 5]
    assert mlgym.verify(results.folder, everything=True, workers=0, quiet=True).matches
