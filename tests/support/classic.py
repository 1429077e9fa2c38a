"""Small experiments in the original vocabulary."""

import numpy as np
import yaml

from mlgym.api import read_study

READS, TARGET, WRITES = "prediction_subscription_key", "target_subscription_key", "prediction_publication_key"


def component(type_key, config=None, variant="DEFAULT", **requirements):
    """A requirement is a component's name, or that and a subscription."""
    pairs = {slot: source if isinstance(source, tuple) else (source, None) for slot, source in requirements.items()}
    listed = [{"name": slot, "component_name": name, "subscription": what} for slot, (name, what) in pairs.items()]
    return {"component_type_key": type_key, "variant_key": variant, "requirements": listed, "config": config}


def entry(key, tag, reads="out", **extras):
    return {"key": key, "tag": tag, READS: reads, TARGET: "y", **extras}


def step(key, reads, writes, **extras):
    return {"key": key, "params": {READS: reads, WRITES: writes, **extras}}


def swept(*values):
    return {"sweep": "absolute", "values": list(values)}


def model(key="mlp", seed=3, **definition):
    definition = definition or ({"hidden": [8]} if key == "mlp" else {})
    config = {"model_definition": definition, "prediction_publication_keys": {WRITES: "out"}, "seed": seed}
    return component("MODEL", config, model_registry=("models", key))


def stopping(split="val", tag="f1", rises=True, window=2, gain=0.5):
    settings = {"split_name": split, "monitoring_key": tag, "is_increase_task": rises}
    settings |= {"epochs_window": window, "min_relative_improvement": gain}
    config = {"early_stopping_key": "LAST_K_EPOCHS_IMPROVEMENT_STRATEGY", "early_stopping_config": settings}
    return component("EARLY_STOPPING_STRATEGY", config, early_stopping_strategy_registry="stopping_rules")


def write_rows(folder, classes=3, shape=(6,), rows=160):
    """The last 40 rows are the official test split. Labels are unevenly common, and 1 is the most common."""
    rng = np.random.default_rng(0)
    y = rng.choice([1, *range(classes)], size=rows)
    x = (rng.normal(size=(rows, *shape)) + 0.8 * rng.normal(size=(classes, *shape))[y]).astype(np.float32)
    np.savez(folder / "rows.npz", x=x[:-40], y=y[:-40], x_test=x[-40:], y_test=y[-40:])
    return x, y


def experiment(folder, classes=3, shape=(6,), **changes):
    write_rows(folder, classes, shape)
    files = [{"split": split, "path": str(folder / "rows.npz")} for split in ("train", "test")]
    collator = {"collator_type": {"injectable": {"id": "id_conv_mnist_standard_collator"}}}
    registries = {"loss_function_registry": "losses", "prediction_postprocessing_registry": "steps"}
    evaluation = {
        "post_processors_config": [step("ARG_MAX", "out", "guess")],
        "metrics_config": [entry("F1_SCORE", "f1", "guess", params={"average": "macro"})],
        "loss_funs_config": [entry("CrossEntropyLoss", "ce")],
    }
    return {
        "epochs": 2,
        "repository": component("DATASET_REPOSITORY"),
        "models": component("MODEL_REGISTRY"),
        "losses": component("LOSS_FUNCTION_REGISTRY"),
        "scores": component("METRIC_REGISTRY"),
        "steps": component("PREDICTION_POSTPROCESSING_REGISTRY"),
        "dataset": component(
            "DATASET_ITERATORS", {"dataset_identifier": "arrays", "split_configs": files}, repository="repository"
        ),
        "splits": component(
            "SPLITTED_DATASET_ITERATORS",
            {"split_configs": {"train": {"train": 0.75, "val": 0.25}}, "seed": 2},
            "RANDOM",
            iterators=("dataset", ["train", "test"]),
        ),
        "collate": component("DATA_COLLATOR", collator | {"collator_params": {"target_publication_key": "y"}}),
        "loaders": component("DATA_LOADER", {"batch_size": 16}, iterators="splits", data_collator="collate"),
        "model": model(),
        "optimizer": component("OPTIMIZER", {"optimizer_key": "ADAM", "params": {"lr": 0.02}}),
        "training": component("TRAIN_COMPONENT", {"loss_fun_config": entry("CrossEntropyLoss", "ce")}, **registries),
        "trainer": component("TRAINER", train_component="training", model="model", data_loaders=("loaders", "train")),
        "scoring": component(
            "EVAL_COMPONENT",
            evaluation,
            data_loaders=("loaders", ["train", "val", "test"]),
            metric_registry="scores",
            **registries,
        ),
        "evaluator": component("EVALUATOR", eval_component="scoring"),
        **({"stopping_rules": component("EARLY_STOPPING_STRATEGY_REGISTRY")} if STOPPING in changes else {}),
    } | changes


STOPPING = "early_stopping_strategy"


def feed_from(config, name, evaluated=None):
    """Make the loader take its splits from this component."""
    config["loaders"]["requirements"][0]["component_name"] = name
    if evaluated:
        config["scoring"]["requirements"][0]["subscription"] = evaluated
    return config


def save(path, config):
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    return path


def blueprint(config):
    (point,) = read_study(config).configs
    return point.job_config


def scores(results):
    return results.state.jobs[results.best_job].result.metrics
