import torch

import mlgym


@mlgym.register("model", "tiny")
class Tiny(torch.nn.Module):
    """One hidden layer. The signature is the schema: MLgym passes `data`, and the config sets the rest."""

    def __init__(self, data: mlgym.DataSpec, width: int = 32) -> None:
        super().__init__()
        self.net = torch.nn.Sequential(
            torch.nn.Flatten(),
            torch.nn.Linear(data.n_features, width),
            torch.nn.ReLU(),
            torch.nn.Linear(width, data.n_outputs),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.net(x)
