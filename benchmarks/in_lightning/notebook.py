"""examples/notebook in Lightning, to compare their lengths."""

import itertools

import lightning as L
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from sklearn.datasets import load_breast_cancer
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset, random_split
from torchmetrics import AUROC


class Net(L.LightningModule):
    def __init__(self, lr, width=16):
        super().__init__()
        self.save_hyperparameters()
        self.layers, self.auroc = nn.Sequential(nn.Linear(30, width), nn.ReLU(), nn.Linear(width, 2)), AUROC("binary")

    def on_train_epoch_end(self):
        self.log("weight_norm", self.layers[0].weight.norm())

    def training_step(self, batch):
        return functional.cross_entropy(self.layers(batch[0]), batch[1])

    def validation_step(self, batch):
        logits = self.layers(batch[0])
        self.auroc(logits.softmax(1)[:, 1], batch[1])
        self.log_dict({"loss": functional.cross_entropy(logits, batch[1]), "auroc": self.auroc})

    test_step = validation_step

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.lr)


x, y = map(torch.tensor, load_breast_cancer(return_X_y=True))
x = x.float()
train, val, test = random_split(TensorDataset(x, y), [0.6, 0.2, 0.2], torch.manual_seed(0))
x.sub_(x[train.indices].mean(0)).div_(x[train.indices].std(0))
for seed, lr in itertools.product([0, 1], [0.001, 0.01]):
    L.seed_everything(seed)
    model, best = Net(lr), ModelCheckpoint(f"notebook/{seed}-{lr}", monitor="loss", save_last=True)
    trainer = L.Trainer(max_epochs=10, callbacks=best)
    trainer.fit(model, DataLoader(train, 64, shuffle=True), DataLoader(val, 64), ckpt_path="last")
    print(seed, lr, best.best_model_score, trainer.test(dataloaders=DataLoader(test, 64), ckpt_path="best"))
print(model.layers(x[:5]).softmax(1))
