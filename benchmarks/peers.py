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


class ConvNet(nn.Module):
    def __init__(self):
        super().__init__()
        features = [nn.Conv2d(1, 32, 3), nn.ReLU(True), nn.Conv2d(32, 64, 3), nn.ReLU(True), nn.MaxPool2d(2)]
        self.layers = nn.Sequential(*features, nn.Flatten(), nn.Linear(9216, 128), nn.ReLU(True), nn.Linear(128, 10))
        self.to(memory_format=torch.channels_last)

    def forward(self, x, y):
        logits = self.layers(x)
        loss = functional.cross_entropy(logits, y, reduction="none")
        return (loss,) if self.training else (loss, logits.softmax(1), logits.argmax(1))

    def after_step(self):
        pass


def metrics(outputs, y):
    losses, scores, labels = (torch.cat(parts).cpu().numpy() for parts in zip(*outputs, strict=True))
    y, found = y.cpu().numpy(), []
    for label, score in zip([1] if scores.shape[1] == 1 else range(10), scores.T, strict=True):
        positive = (y == label)[np.argsort(-score)]
        hits, total = np.cumsum(positive), positive.sum()
        auroc = hits[~positive].sum() / total / (len(y) - total)
        aupr = (hits / np.arange(1, len(y) + 1))[positive].mean()
        found.append((auroc, aupr, 2 * ((labels == label) & (y == label)).sum() / ((labels == label).sum() + total)))
    return {"loss": float(losses.mean()), **dict(zip(("auroc", "aupr", "f1"), np.mean(found, 0).tolist(), strict=True))}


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
    total, best = train.x.new_zeros(()), -1.0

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
                scores = metrics([model(x, y) for x, y in val], val.y)
            print(json.dumps(scores | {"train_loss": total.item() / len(train)}), file=log, flush=True)
            if scores["auroc"] > best:
                best, weights = scores["auroc"], {name: value.clone() for name, value in model.state_dict().items()}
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
            self.log_dict(metrics(self.outputs, val.y) | {"train_loss": self.total / len(train)})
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
    rows, split = np.load(folder / "rows.npz"), np.load(folder / "split.npz")
    x, y = (torch.from_numpy(rows[name]).to(given["device"]) for name in "xy")
    (x, y), (val_x, val_y) = ((x[own], y[own]) for own in (torch.from_numpy(split[name]) for name in ("train", "val")))
    deviation, mean = torch.std_mean(x, correction=0)
    x, val_x = x.sub_(mean).div_(deviation), val_x.sub_(mean).div_(deviation)
    for job in given["jobs"]:
        began, (lr, decay, rest_weight, seed) = time.perf_counter(), job
        torch.manual_seed(seed)
        model = (DAE(x[0].numel(), given["hidden"], rest_weight) if given["hidden"] else ConvNet()).to(x.device)
        own = folder / peer / "_".join(map(str, job))
        own.mkdir(parents=True, exist_ok=True)
        batches = Batches(x, y, given["batch_size"], seed), Batches(val_x, val_y, 1024 if given["hidden"] else 100)
        train = with_lightning if peer == "lightning" else with_loop
        score = train(model, {"lr": lr, "weight_decay": decay}, *batches, given["epochs"], own)
        print(json.dumps({"job": job, "auroc": score, "seconds": time.perf_counter() - began}), flush=True)


if __name__ == "__main__":
    main()
