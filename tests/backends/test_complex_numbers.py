"""No imaginary part is dropped. Whole runs with complex weights and buffers are among the research idioms."""

import torch
from torch import nn

import mlgym
from support.runs import small, train


class Turn(nn.Module):
    def __init__(self, dtype=torch.complex64):
        super().__init__()
        self.register_buffer("turn", torch.tensor(2j, dtype=dtype))

    def forward(self, x):
        return (x * self.turn).imag


def test_a_preprocessing_step_keeps_a_complex_buffer(tmp_path):
    mlgym.register("preprocess", "turn")(lambda: Turn())
    results = train(small(tmp_path, preprocess=["turn"]), tmp_path / "run")
    x = torch.randn(3, 4)
    assert torch.equal(results.model().preprocess(x), 2 * x)


def test_complex128_is_refused_before_training(tmp_path):
    mlgym.register("model", "turned")(lambda data: nn.Sequential(Turn(torch.complex128), nn.Linear(data.n_features, 2)))
    results = mlgym.run(small(tmp_path, model="turned"), tmp_path / "run", workers=0, quiet=True)
    (job,) = results.state.jobs.values()
    assert "`turn` of Turn is complex128" in job.error and not len(job.history)
