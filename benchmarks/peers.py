"""One process of a peer: Lightning, or a loop tuned by hand. It shares no code with MLgym.

    python benchmarks/peers.py lightning|loop FOLDER SETTINGS_AS_JSON

Both keep the data on the device as tensors, use fused Adam, validate each epoch, log it, and store the best weights and
the last state. For each job, it prints the best validation AUROC and the seconds taken.
"""

import json
import logging
import math
import sys
import time
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from peer_data import metrics, standardized_splits
from sequence_models import MODELS
from torch import nn
from torch.nn import functional


class DAE(nn.Module):
    def __init__(self, features, hidden, rest_weight):
        super().__init__()
        sizes = [features, *hidden, *hidden[-2::-1]]
        layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.Sigmoid())]
        self.layers = nn.Sequential(*layers, nn.Linear(sizes[-1], features))
        self.boundary, self.rest_weight = nn.Parameter(torch.tensor(0.5)), rest_weight

    def forward(self, x, y):
        """Each row's loss, its score for each class that is ranked, and its label."""
        x, inlier = x.flatten(1), y == 1
        error = functional.mse_loss(self.layers(x), x, reduction="none").mean(1)
        beyond = (error - self.boundary).detach()
        fading = torch.exp(-0.5 * torch.where(inlier, -beyond, beyond).clamp(min=0) ** 2)
        log_p = -math.log(2) * (error / self.boundary) ** 2
        bce = -torch.where(inlier, log_p, torch.log(-torch.expm1(log_p.clamp(max=-1e-12))))
        loss = torch.where(inlier, fading, -self.rest_weight * fading) * error + 0.1 * bce + 0.01 * self.boundary.abs()
        return (loss,) if self.training else (loss, -error[:, None], (beyond < 0).long())

    def after_step(self):
        self.boundary.data.clamp_(min=1e-3)


class Classifier(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.layers = layers

    def forward(self, x, y):
        logits = self.layers(x)
        loss = functional.cross_entropy(logits, y, reduction="none")
        return (loss,) if self.training else (loss, logits.softmax(1), logits.argmax(1))

    def after_step(self):
        pass


def build(job, features, classes):
    settings = dict(job["model"])
    name = settings.pop("use").removeprefix("model/")
    if name == "dae":
        return DAE(features, settings["hidden"], job["rest_weight"])
    if name == "conv_net":
        layers = [nn.Conv2d(1, 32, 3), nn.ReLU(True), nn.Conv2d(32, 64, 3), nn.ReLU(True), nn.MaxPool2d(2)]
        layers += [nn.Flatten(), nn.Linear(9216, 128), nn.ReLU(True), nn.Linear(128, 10)]
        return Classifier(nn.Sequential(*layers)).to(memory_format=torch.channels_last)
    if name == "mlp":
        sizes, dropout = [features, *settings["hidden"]], settings["dropout"]
        layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU(True), nn.Dropout(dropout))]
        return Classifier(nn.Sequential(*layers, nn.Linear(sizes[-1], classes)))
    return Classifier(MODELS[name](**settings))


def scored(outputs, y):
    return metrics(*(torch.cat(parts).cpu().numpy() for parts in zip(*outputs, strict=True)), y.cpu().numpy())


class Batches:
    """Indexes the resident tensors directly, which is several times quicker than a DataLoader."""

    def __init__(self, x, y, size, seed=None):
        self.x, self.y, self.size, self.seed, self.epoch = x, y, size, seed, 0

    def __len__(self):
        return math.ceil(len(self.y) / self.size)

    def __iter__(self):
        if self.seed is None:
            yield from zip(self.x.split(self.size), self.y.split(self.size), strict=True)
            return
        self.epoch += 1
        order = np.random.default_rng([self.seed, 2, self.epoch]).permutation(len(self.y))
        for rows in torch.from_numpy(order).to(self.x.device).split(self.size):
            yield self.x.index_select(0, rows), self.y[rows]


def graphed(step, size):
    """On a GPU, replays the step for full batches as one CUDA graph, after three steps of warming up."""
    state = {"calls": 0}

    def replay(x, y):
        state["calls"] += 1
        if len(y) != size or state["calls"] <= 3:
            return step(x, y)
        if "graph" not in state:
            state.update(graph=torch.cuda.CUDAGraph(), x=x.clone(), y=y.clone())
            with torch.cuda.graph(state["graph"]):
                step(state["x"], state["y"])
        state["x"].copy_(x)
        state["y"].copy_(y)
        return state["graph"].replay()

    return replay


def with_loop(model, settings, train, val, epochs, folder):
    optimizer = torch.optim.Adam(model.parameters(), **settings, fused=True, capturable=train.x.is_cuda)
    total, best, began = train.x.new_zeros(()), -1.0, time.perf_counter()

    def step(x, y):
        optimizer.zero_grad()
        loss = model(x, y)[0].mean()
        loss.backward()
        optimizer.step()
        model.after_step()
        total.add_(loss.detach())

    step = graphed(step, train.size) if train.x.is_cuda else step
    with (folder / "log.jsonl").open("w") as log:
        for _ in range(epochs):
            model.train()
            total.zero_()
            for x, y in train:
                step(x, y)
            model.eval()
            with torch.inference_mode():
                scores = scored([model(x, y) for x, y in val], val.y)
            print(json.dumps(scores | {"train_loss": total.item() / len(train)}), file=log, flush=True)
            if scores["auroc"] > best:
                best, weights = scores["auroc"], {name: value.clone() for name, value in model.state_dict().items()}
    (folder / "epoch_seconds").write_text(str(time.perf_counter() - began))
    torch.save({"best": weights, "last": model.state_dict(), "optimizer": optimizer.state_dict()}, folder / "state.pt")
    return best


def with_lightning(model, settings, train, val, epochs, folder):
    import lightning
    from lightning.pytorch.callbacks import ModelCheckpoint
    from lightning.pytorch.loggers import CSVLogger

    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model, self.outputs, self.total = model, [], 0

        def training_step(self, batch):
            loss = self.model(*batch)[0].mean()
            self.total += loss.detach()  # quicker than `self.log` on each step
            return loss

        def on_train_batch_end(self, *_):
            self.model.after_step()

        def validation_step(self, batch):
            self.outputs.append(self.model(*batch))

        def on_validation_epoch_end(self):
            self.log_dict(scored(self.outputs, val.y) | {"train_loss": self.total / len(train)})
            self.outputs, self.total = [], 0

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), **settings, fused=True)

    checkpoint = ModelCheckpoint(folder, monitor="auroc", mode="max")
    trainer = lightning.Trainer(
        accelerator=train.x.device.type,
        devices=1,
        max_epochs=epochs,
        logger=CSVLogger(folder),
        callbacks=[checkpoint],
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
        log_every_n_steps=10**9,
    )
    trainer.fit(Module(), train, val)
    return float(checkpoint.best_model_score)


def main():
    peer, folder, given = sys.argv[1], Path(sys.argv[2]), json.loads(sys.argv[3])
    warnings.simplefilter("ignore")
    torch.set_num_threads(given["threads"])
    torch.set_flush_denormal(True)
    torch.backends.cudnn.allow_tf32 = False
    x, y, val_x, val_y = (torch.from_numpy(values).to(given["device"]) for values in standardized_splits(folder))
    for job in given["jobs"]:
        began = time.perf_counter()
        torch.manual_seed(job["seed"])
        model = build(job, x[0].numel(), int(y.max()) + 1).to(x.device)
        out = folder / peer / job["id"]
        out.mkdir(parents=True, exist_ok=True)
        val_size = 100 if job["model"]["use"].endswith("conv_net") else 256 if x.ndim == 3 else 1024
        batches = Batches(x, y, given["batch_size"], job["seed"]), Batches(val_x, val_y, val_size)
        train = with_lightning if peer == "lightning" else with_loop
        score = train(model, {name: job[name] for name in ("lr", "weight_decay")}, *batches, given["epochs"], out)
        print(json.dumps({"job": job["id"], "auroc": score, "seconds": time.perf_counter() - began}), flush=True)


if __name__ == "__main__":
    main()
