"""examples/forecasting in Lightning, with one split in place of its folds and refit. It reads sales.csv."""

import itertools

import lightning as L
import pandas as pd
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader
from torchmetrics import R2Score


class Forecaster(L.LightningModule):
    def __init__(self, lr, weight_decay, width=16):
        super().__init__()
        self.save_hyperparameters()
        self.gru, self.head, self.r2 = nn.GRU(2, width, batch_first=True), nn.Linear(width, 1), R2Score()

    def forward(self, x):
        return self.head(self.gru(x)[0][:, -1])[:, 0]

    def training_step(self, batch):
        return functional.mse_loss(self(batch[0]), batch[1])

    def validation_step(self, batch):
        self.r2(values := self(batch[0]), batch[1])
        self.log_dict({"loss": functional.mse_loss(values, batch[1]), "r2": self.r2})

    test_step = validation_step

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), self.hparams.lr, weight_decay=self.hparams.weight_decay)


def windows(rows):
    shops = [torch.tensor(shop[["sales", "promotion"]].to_numpy("float32")) for _, shop in rows.groupby("shop")]
    return [(shop[end - 14 : end], shop[end, 0]) for shop in shops for end in range(14, len(shop))]


frame = pd.read_csv("sales.csv")
age = frame["day"].rank(pct=True)
frame["sales"] = (frame["sales"] - frame["sales"][age <= 0.6].mean()) / frame["sales"][age <= 0.6].std()
train, val, test = (windows(frame[age.between(*ends, "right")]) for ends in [(0, 0.6), (0.6, 0.8), (0.8, 1)])
for lr, decay in itertools.product([0.03, 0.01], [0.01, 0.1]):
    L.seed_everything(0)
    best = ModelCheckpoint(f"forecasting/{lr}-{decay}", monitor="loss", save_last=True)
    trainer = L.Trainer(max_epochs=8, callbacks=best)
    trainer.fit(Forecaster(lr, decay), DataLoader(train, 32, shuffle=True), DataLoader(val, 32), ckpt_path="last")
    print(lr, decay, best.best_model_score, trainer.test(dataloaders=DataLoader(test, 32), ckpt_path="best"))
