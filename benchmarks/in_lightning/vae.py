"""examples/vae in Lightning, to compare their lengths."""

import itertools

import lightning as L
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from PIL import Image
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, random_split


class VAE(L.LightningModule):
    def __init__(self, lr, latent=8):
        super().__init__()
        self.save_hyperparameters()
        self.encoder = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2 * latent))
        self.decoder = nn.Sequential(nn.Linear(latent, 64), nn.ReLU(), nn.Linear(64, 64))

    def step(self, x, split, beta):
        mean, log_variance = self.encoder(x / 16).chunk(2, 1)
        pixels = self.decoder(mean + torch.randn_like(mean) * (log_variance / 2).exp())
        kl = (mean**2 + log_variance.exp() - log_variance - 1).sum(1).mean() / 2
        error = functional.binary_cross_entropy_with_logits(pixels, x / 16, reduction="none").sum(1).mean()
        self.log_dict({f"{split}/loss": error + beta * kl, f"{split}/error": error, f"{split}/kl": kl}, on_epoch=True)
        return error + beta * kl

    def training_step(self, x):
        return self.step(x, "train", min(1, (self.current_epoch + 1) / 10))

    def validation_step(self, x):
        self.step(x, "val", 1)

    def test_step(self, x):
        self.step(x, "test", 1)

    def on_train_epoch_end(self):
        samples = self.decoder(torch.randn(16, self.hparams.latent, device=self.device)).sigmoid().view(-1, 8)
        Image.fromarray((255 * samples).byte().cpu().numpy()).save(f"{self.trainer.log_dir}/{self.current_epoch}.png")

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.lr)


train, val, test = random_split(torch.tensor(load_digits().data).float(), [0.6, 0.2, 0.2], torch.manual_seed(0))
for seed, lr in itertools.product([0, 1], [1e-2, 3e-3]):
    L.seed_everything(seed)
    best = ModelCheckpoint(f"vae/{seed}-{lr}", monitor="val/loss", save_last=True)
    trainer = L.Trainer(max_epochs=20, callbacks=best)
    trainer.fit(VAE(lr), DataLoader(train, 64, shuffle=True), DataLoader(val, 64), ckpt_path="last")
    print(seed, lr, best.best_model_score, trainer.test(dataloaders=DataLoader(test, 64), ckpt_path="best"))
