"""examples/unfreezing in Lightning, to compare their lengths."""

import itertools

import lightning as L
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset, random_split


class Net(L.LightningModule):
    def __init__(self, lr, epochs):
        super().__init__()
        self.save_hyperparameters()
        self.layers = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 5))

    def on_train_epoch_start(self):
        for name, first in self.hparams.epochs.items():
            self.get_submodule(name).requires_grad_(self.current_epoch + 1 >= first)

    def training_step(self, batch):
        return functional.cross_entropy(self.layers(batch[0]), batch[1])

    def validation_step(self, batch):
        logits = self.layers(batch[0])
        accuracy = (logits.argmax(1) == batch[1]).float().mean()
        self.log_dict({"loss": functional.cross_entropy(logits, batch[1]), "accuracy": accuracy})

    test_step = validation_step

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.lr)


def fit(model, half, name):
    x, y = map(torch.tensor, load_digits(return_X_y=True))
    rows = TensorDataset(x[y // 5 == half].float(), y[y // 5 == half] % 5)
    train, val, test = random_split(rows, [0.6, 0.2, 0.2], torch.Generator().manual_seed(0))
    best = ModelCheckpoint(f"unfreezing/{name}", monitor="loss", save_last=True)
    trainer = L.Trainer(max_epochs=10, callbacks=best)
    trainer.fit(model, DataLoader(train, 64, shuffle=True), DataLoader(val, 64), ckpt_path="last")
    print(name, best.best_model_score, trainer.test(dataloaders=DataLoader(test, 64), ckpt_path="best"))


fit(pretrained := Net(1e-3, {}), 0, "pretrain")
for seed, lr in itertools.product([0, 1], [1e-2, 3e-3]):
    L.seed_everything(seed)
    model = Net(lr, {"layers.2": 3, "layers.0": 6})
    model.layers[:4].load_state_dict(pretrained.layers[:4].state_dict())
    fit(model, 1, f"{seed}-{lr}")
