import torch
from torch import nn
from torch.nn import functional

import mlgym


@mlgym.register("model", "vae")
class VAE(nn.Module):
    def __init__(self, latent: int = 8):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2 * latent))
        self.decoder = nn.Sequential(nn.Linear(latent, 64), nn.ReLU(), nn.Linear(64, 64))

    def forward(self, x):
        mean, log_variance = self.encoder(x / 16).chunk(2, 1)
        pixels = self.decoder(mean + torch.randn_like(mean) * (log_variance / 2).exp())
        return {"pixels": pixels, "kl": (mean**2 + log_variance.exp() - log_variance - 1).sum(1) / 2}


@mlgym.register("loss", "elbo")
def elbo(predictions, batch, beta: mlgym.PerMember = 1.0):
    error = functional.binary_cross_entropy_with_logits(predictions["pixels"], batch.x / 16, reduction="none").sum(1)
    return {"loss": error + beta * predictions["kl"], "error": error, "kl": predictions["kl"]}


@mlgym.register("callback", "anneal")
class Anneal:
    def __init__(self, epochs: int):
        self.epochs = epochs

    def on_epoch_start(self, job):
        job.loss.beta = min(1, job.epoch / self.epochs)


@mlgym.register("callback", "pictures")
class Pictures:
    def on_epoch_end(self, job):
        codes = torch.randn(16, job.model.decoder[0].in_features).to(job.model.decoder[0].weight)
        job.log_image("samples", job.model.decoder(codes).sigmoid().view(-1, 1, 8, 8))
