from torch import nn

import mlgym


@mlgym.register("model", "forecaster")
class Forecaster(nn.Module):
    def __init__(self, data: mlgym.DataSpec, width: int = 32):
        super().__init__()
        self.gru = nn.GRU(data.shape[-1], width, batch_first=True)
        self.head = nn.Linear(width, data.n_outputs)

    def forward(self, x):  # windows by steps by columns
        return self.head(self.gru(x)[0][:, -1])
