"""Models as a user writes them. MLgym loads this file as a plugin, and the peers import the same classes."""

import sys

from torch import nn


class Recurrent(nn.Module):
    def __init__(self, inputs: int, classes: int, kind: str, width: int, layers: int = 1, dropout: float = 0.0):
        super().__init__()
        self.layers = getattr(nn, kind)(inputs, width, layers, dropout=dropout, batch_first=True)
        self.head = nn.Linear(width, classes)

    def forward(self, x):
        return self.head(self.layers(x)[0][:, -1])


class Transformer(nn.Module):
    def __init__(self, inputs: int, classes: int, width: int, heads: int, dropout: float):
        super().__init__()
        self.embed = nn.Linear(inputs, width)
        self.layer = nn.TransformerEncoderLayer(width, heads, 2 * width, dropout, batch_first=True)
        self.head = nn.Linear(width, classes)

    def forward(self, x):
        return self.head(self.layer(self.embed(x)).mean(1))


class Convolutions(nn.Module):
    def __init__(self, inputs: int, classes: int, width: int, kernel: int):
        super().__init__()
        blocks = [
            (nn.Conv1d(n, width, kernel, padding=kernel // 2), nn.BatchNorm1d(width), nn.ReLU())
            for n in (inputs, width)
        ]
        self.layers, self.head = nn.Sequential(*blocks[0], *blocks[1]), nn.Linear(width, classes)

    def forward(self, x):
        return self.head(self.layers(x.transpose(1, 2)).mean(2))


MODELS = {"recurrent": Recurrent, "transformer": Transformer, "convolutions": Convolutions}

if "mlgym" in sys.modules:
    import mlgym

    for name, model in MODELS.items():
        mlgym.register("model", name)(model)
