"""Translates the model, the optimizer, the scheduler, and the stopping and checkpointing strategies."""

import glob
from dataclasses import dataclass
from typing import Any

from mlgym.classic.fields import Fields, Placed, node, with_entries
from mlgym.classic.graph import Graph, Part, lookup, needed
from mlgym.classic.predictions import Predictions
from mlgym.config.tree import Map, located
from mlgym.core.problems import refuse
from mlgym.core.signatures import Setting

LAST_K = "LAST_K_EPOCHS_IMPROVEMENT_STRATEGY"
CHECKPOINTING = {
    "SAVE_LAST_EPOCH_ONLY_CHECKPOINTING_STRATEGY": "last",
    "SAVE_ALL_CHECKPOINTING_STRATEGY": "every_epoch",
}
WARMUPS = {"linear": "linear", "cosine": "cosine", "constant": "constant", "constant_with_warmup": "constant"}


@dataclass(frozen=True)
class Model:
    built: Map
    predictions: Predictions
    seed: Placed
    outputs: int | None = None  # where the file fixes the number of logits
    seed_parameter: Setting | None = None

    def seeded(self, seed: Placed) -> Map:
        """The node in a job with this seed. A model that seeds torch itself would otherwise start all repeats alike."""
        if not self.seed_parameter or self.seed.value is None:
            return self.built
        value = None if isinstance(seed.value, Map) else seed.value
        if value is None and self.seed_parameter.annotation is int:
            raise refuse(seed.at, "Seeds are swept, so torch is seeded for the model. Let its `seed` take None.")
        return with_entries(self.built, [("seed", value, seed.at)])


def read_model(graph: Graph, part: Part) -> Model:
    if part.custom:
        return Model(graph.custom_node(part), Predictions({}, complete=False), Placed(None, part.at))
    config = part.config.only("model_definition", "prediction_publication_keys", "seed", "model_type")
    graph.ignore(config, "model_type", "the subscription to the model registry names the model")
    registry = part.requirement("model_registry")
    if not isinstance(registry.subscription, str):
        raise refuse(registry.subscription_at, "Name the model in `subscription`, as in `subscription: conv_net`.")
    model = lookup("model", registry.subscription, registry.subscription_at)
    signature, seed = model.signature, config.placed("seed", None)
    definition, keys = config.section("model_definition"), config.section("prediction_publication_keys")
    built = with_entries(node(model.variant, registry.subscription_at), definition.rest())
    published = [keys.get(key, str) for key in keys]
    # If the model has no parameter for its one key, that key names its only output.
    single = len(published) == 1
    if not single or signature.keywords.open or set(signature.names) & set(keys):
        built = with_entries(built, keys.rest())
    chain = [node("classic_output", keys.at, name=published[0])] if single else []
    complete = single and model.factory.__module__ == "mlgym.components.models"
    predictions = Predictions({name: name for name in published}, complete, chain, set(published))
    built = graph.with_requirements(built, part, model)
    return Model(built, predictions, seed, _outputs(model.key, definition), signature.settings.get("seed"))


def _outputs(key: str, definition: Fields) -> int | None:
    layers = definition.each("layer_config") if key == "model/conv_net" else []
    return layers[-1].section("params").get("out_features", int, None) if layers else None


def read_optimizer(graph: Graph, part: Part) -> Any:
    if part.variant != "BUNDLE":
        return _optimizer(part.config)
    config = part.config.only("optimizers_config", "optimizer_key_to_param_key_filters")
    optimizers = config.section("optimizers_config", required=True)
    filters = config.section("optimizer_key_to_param_key_filters", required=True).only(*optimizers)
    built = []
    for name in optimizers:
        patterns = [f"*{glob.escape(text)}*" for text in filters.get(name, list[str])]
        entry = "parameters", located(patterns, filters.where(name)), filters.where(name)
        built.append(with_entries(_optimizer(optimizers.section(name)), [entry]))
    return located(built, optimizers.at)


def _optimizer(config: Fields) -> Map:
    variant = needed("optimizer", config.only("optimizer_key", "params"), "optimizer_key").variant
    return with_entries(node(variant, config.where("optimizer_key")), config.section("params").rest())


def read_scheduler(graph: Graph, part: Part) -> Map | None:
    config = part.config.only("lr_scheduler_key", "params")
    key, at, params = config.get("lr_scheduler_key", str), config.where("lr_scheduler_key"), config.section("params")
    if key == "dummy":
        return None
    if key == "hugging_face_scheduler":
        params.only("name", "num_warmup_steps", "num_training_steps", "every")
        if (name := params.get("name", str)) not in WARMUPS:
            others = "polynomial_lr or cosine_annealing_warm_restarts"
            raise refuse(params.where("name"), f"`name` is one of {', '.join(WARMUPS)}. Or use the key {others}.")
        steps = 0 if name == "constant" else params.placed("num_warmup_steps")
        length = 1 if WARMUPS[name] == "constant" else params.placed("num_training_steps")
        return node("warmup", at, steps=steps, then=WARMUPS[name], length=length, every=params.placed("every", "epoch"))
    if key == "LambdaLR" and isinstance(params.placed("lr_lambda").value, str):
        message = "`lr_lambda` is a function. Inject one with Blueprint.inject, or use ExponentialLR or StepLR."
        raise refuse(params.where("lr_lambda"), message)
    variant = "classic_lambda" if key == "LambdaLR" else needed("scheduler", config, "lr_scheduler_key").variant
    for name in ("verbose", "last_epoch"):
        graph.ignore(params, name, "the run folder records the rate and the epoch")
    return with_entries(node(variant, at), params.rest("verbose", "last_epoch"))


@dataclass(frozen=True)
class Stopping:
    built: Map
    split: Placed | None = None
    tag: Placed | None = None
    rises: Placed | None = None


def read_stopping(graph: Graph, part: Part) -> Stopping:
    config = part.config.only("early_stopping_key", "early_stopping_config")
    settings, at = config.section("early_stopping_config"), config.where("early_stopping_key")
    watched = {"split_name": str, "monitoring_key": str, "is_increase_task": bool}
    if config.get("early_stopping_key", str) == LAST_K:
        settings.only("min_relative_improvement", "epochs_window", *watched)
        for key in watched:
            settings.placed(key)
        gain = settings.placed("min_relative_improvement")
        built = node("last_k", at, epochs=settings.placed("epochs_window"), min_gain=gain)
    else:
        variant = needed("early_stopping", config, "early_stopping_key", [LAST_K]).variant
        built = with_entries(node(variant, at), settings.rest(*watched))
    found = (
        Placed(settings.get(key, kind), settings.where(key)) if key in settings else None
        for key, kind in watched.items()
    )
    return Stopping(built, *found)


def read_checkpointing(graph: Graph, part: Part) -> Map:
    config = part.config.only("checkpointing_key", "checkpointing_config")
    variant = CHECKPOINTING.get(config.get("checkpointing_key", str))
    variant = variant or needed("checkpointing", config, "checkpointing_key", CHECKPOINTING).variant
    return with_entries(node(variant, config.where("checkpointing_key")), config.section("checkpointing_config").rest())


READERS = {"OPTIMIZER": read_optimizer, "LR_SCHEDULER": read_scheduler, "CHECKPOINTING_STRATEGY": read_checkpointing}
