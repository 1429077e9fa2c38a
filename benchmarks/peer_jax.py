"""One process of the JAX peer, on the small workload. It shares no code with MLgym.

    python benchmarks/peer_jax.py FOLDER SETTINGS_AS_JSON

It is pinned to one core, and compiles a scan over an epoch of a `vmap` over members. Members with one seed share their
batches. It does the same work for each epoch as the peers in `peers.py`, and prints the same.
"""

import json
import math
import os
import sys
import time
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path

GIVEN = json.loads(sys.argv[2])
os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[GIVEN["process"]]})  # before XLA counts the cores
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
import optax  # noqa: E402
from peer_data import metrics, standardized_splits  # noqa: E402

MEMBERS = int(os.environ.get("JAX_MEMBERS", 16))
ADAM = optax.scale_by_adam()


def initial_weights(features, hidden, seed):
    rng, sizes = np.random.default_rng(seed), [features, *hidden, *hidden[-2::-1], features]
    layers = [
        [rng.uniform(-1, 1, shape).astype(np.float32) / math.sqrt(inputs) for shape in ((inputs, outputs), outputs)]
        for inputs, outputs in pairwise(sizes)
    ]
    return layers, np.float32(0.5)


def forward(weights, rest_weight, x, y):
    (layers, boundary), hidden, inlier = weights, x, y == 1
    for weight, bias in layers[:-1]:
        hidden = jax.nn.sigmoid(hidden @ weight + bias)
    error = ((hidden @ layers[-1][0] + layers[-1][1] - x) ** 2).mean(1)
    beyond = jax.lax.stop_gradient(error - boundary)
    fading = jnp.exp(-0.5 * jnp.maximum(jnp.where(inlier, -beyond, beyond), 0) ** 2)
    log_p = -math.log(2) * (error / boundary) ** 2
    bce = -jnp.where(inlier, log_p, jnp.log(-jnp.expm1(jnp.minimum(log_p, -1e-12))))
    loss = jnp.where(inlier, fading, -rest_weight * fading) * error + 0.1 * bce + 0.01 * jnp.abs(boundary)
    return loss, -error[:, None], beyond < 0


def step(weights, moments, numbers, x, y):
    lr, decay, rest_weight = numbers
    loss, grads = jax.value_and_grad(lambda w: forward(w, rest_weight, x, y)[0].mean())(weights)
    updates, moments = ADAM.update(jax.tree.map(lambda g, w: g + decay * w, grads, weights), moments)
    layers, boundary = jax.tree.map(lambda w, update: w - lr * update, weights, updates)
    return (layers, jnp.maximum(boundary, 1e-3)), moments, loss


@partial(jax.jit, donate_argnums=(0, 1))
def train_epoch(weights, moments, numbers, x, y, batches):
    def all_members(state, rows):
        *state, losses = jax.vmap(step, (0, 0, 0, None, None))(*state, numbers, x[rows], y[rows])
        return tuple(state), losses

    (weights, moments), losses = jax.lax.scan(all_members, (weights, moments), batches)
    return weights, moments, losses.mean(0)


@jax.jit
def validate(weights, numbers, x, y):
    return jax.lax.map(lambda member: forward(member[0], member[1][2], x, y), (weights, numbers))


def train(jobs, x, y, val_x, val_y, folder):
    seed, first = jobs[0]["seed"], initial_weights(x.shape[1], jobs[0]["model"]["hidden"], jobs[0]["seed"])
    weights = jax.tree.map(lambda weight: jnp.asarray(np.stack([weight] * len(jobs))), first)
    moments = jax.vmap(ADAM.init)(weights)
    numbers = np.float32([[job["lr"], job["weight_decay"], job["rest_weight"]] for job in jobs])
    best, best_weights, labels = [-1.0] * len(jobs), {}, np.asarray(val_y)
    with (folder / f"{jobs[0]['id']}.jsonl").open("w") as log:
        for epoch in range(1, GIVEN["epochs"] + 1):
            batches = np.random.default_rng([seed, 2, epoch]).permutation(len(y)).reshape(-1, GIVEN["batch_size"])
            weights, moments, losses = train_epoch(weights, moments, numbers, x, y, batches)
            outputs, losses, leaves = jax.device_get((validate(weights, numbers, val_x, val_y), losses, weights))
            for row in range(len(jobs)):
                scores = metrics(*(output[row] for output in outputs), labels)
                print(json.dumps(scores | {"train_loss": float(losses[row])}), file=log, flush=True)
                if scores["auroc"] > best[row]:
                    best[row], best_weights[row] = scores["auroc"], [w[row].copy() for w in jax.tree.leaves(leaves)]
    stored = jax.tree.leaves((best_weights, weights, moments))
    np.savez(folder / f"{jobs[0]['id']}.npz", *stored)
    return best


def main():
    folder = Path(sys.argv[1])
    arrays = list(map(jnp.asarray, standardized_splits(folder)))
    (folder / "jax").mkdir(exist_ok=True)
    for _, same_seed in groupby(sorted(GIVEN["jobs"], key=lambda job: job["seed"]), lambda job: job["seed"]):
        jobs = list(same_seed)
        for start in range(0, len(jobs), MEMBERS):
            began, stack = time.perf_counter(), jobs[start : start + MEMBERS]
            for job, score in zip(stack, train(stack, *arrays, folder / "jax"), strict=True):
                seconds = (time.perf_counter() - began) / len(stack)
                print(json.dumps({"job": job["id"], "auroc": score, "seconds": seconds}), flush=True)


if __name__ == "__main__":
    main()
