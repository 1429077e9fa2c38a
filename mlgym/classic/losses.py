"""Translates the entries of the loss registry."""

from dataclasses import dataclass

from mlgym.classic.fields import READS, TARGET, Fields, Placed, node, with_entries
from mlgym.classic.graph import needed
from mlgym.classic.loaders import Collator
from mlgym.classic.predictions import Predictions
from mlgym.classic.sweeps import decided
from mlgym.config.tree import Map, Seq
from mlgym.core.problems import refuse
from mlgym.core.registry import Component

_AVERAGE, _SELECTION = "average_batch_loss", "class_selection_fun_params"
LOSSES = {
    "CrossEntropyLoss": (),
    "NLLLoss": (),
    "BCELoss": (_AVERAGE,),
    "BCEWithLogitsLoss": (_AVERAGE, "flatten_predictions"),
    "LPLoss": ("exponent", "root", _AVERAGE, _SELECTION),
    "LPPredictionLoss": ("exponent", "root", _AVERAGE, _SELECTION),
    "MultiLoss": (),
}
SCALERS = {"NoScaler": "none", "MeanScaler": "mean"}


@dataclass(frozen=True)
class Scope:
    """What a loss or a metric can subscribe to."""

    predictions: Predictions
    collator: Collator

    def subscribing(self, component: Component, entry: Fields, *without: str) -> Map:
        """A registered component. It is passed the subscription keys and the tag only if it has parameters for them."""
        settings = component.signature.settings
        unwanted = [key for key in (TARGET, "tag") if key not in settings]
        built = with_entries(node(component.variant, entry.where("key")), entry.rest("key", READS, *unwanted, *without))
        against = self.collator.meaning(entry)
        for name in (READS, "source") if READS in entry else ():
            if name in settings:
                built.put(name, self.predictions.source(entry), entry.where(READS))
        if component.is_built_in:  # a user's component may have its keys built in
            self._check_built_in(component, entry, against)
            if against == "inputs":
                built.put("against", against, entry.where(TARGET))
        return built

    def _check_built_in(self, component: Component, entry: Fields, against: str) -> None:
        settings, name = component.signature.settings, f"The {component.kind} '{component.variant}'"
        if against == "inputs" and "against" not in settings:
            raise refuse(entry.where(TARGET), f"{name} compares with the targets, and this key names the inputs.")
        if READS in entry and "source" not in settings and self.predictions.source(entry) != self.predictions.trained:
            raise refuse(
                entry.where(READS),
                f"{name} reads the prediction that is trained, and no other. Name that one, or use one of the "
                "original's keys.",
            )


def read_loss(entry: Fields, scope: Scope, training: bool) -> Map:
    """The loss of each row. The original adds an unreduced loss up over the batch, which scales its gradient."""
    key, at = entry.get("key", str), entry.where("key")
    if key not in LOSSES:
        loss = needed("loss", entry, "key", LOSSES)
        if training and READS in entry and READS not in loss.signature.settings:
            scope.predictions.expose(scope.predictions.source(entry), "logits", at)
        return scope.subscribing(loss, entry)
    if key == "MultiLoss":
        return _multi_loss(entry, scope, training)
    entry.only("key", "tag", READS, TARGET, *LOSSES[key])
    source, against = scope.predictions.source(entry), scope.collator.meaning(entry)
    if key.startswith("LP"):
        selection = entry.section(_SELECTION).only(TARGET, "selected_class")
        if scope.collator.meaning(selection) == "inputs":
            raise refuse(selection.at, "Rows are selected by their target, not by their inputs.")
        label = selection.placed("selected_class") if _SELECTION in entry else None
        numbers = {name: entry.placed(name, None) for name in ("exponent", "root")}
        built, meaning = node("lp", at, **numbers, against=against, label=label, source=source), "value"
    elif key.startswith("BCE"):
        meaning = "probabilities" if key == "BCELoss" else "logits"
        entry.get("flatten_predictions", bool, False)
        built = node("bce", at, of=meaning, against=against, source=source)
    elif against == "inputs":
        raise refuse(entry.where(TARGET), f"{key} compares with the targets, and this key names the inputs.")
    else:
        built, meaning = node("cross_entropy", at, source=source), "logits"
    if training and against == "targets":
        scope.predictions.offers.append((source, meaning, at))
    if training and not entry.get(_AVERAGE, bool, key != "NLLLoss"):
        return node("classic_summed", at, loss=built)
    return built


def _multi_loss(entry: Fields, scope: Scope, training: bool) -> Map:
    losses = entry.only("key", "tag", "loss_terms", "loss_weights", "scalers").each("loss_terms", required=True)
    scalers = entry.get("scalers", list[str], ["NoScaler"] * len(losses))
    weights = decided(entry.placed("loss_weights", None).value) or Seq(entry.at, [(0, 1.0, entry.at)] * len(losses))
    if not isinstance(weights, Seq) or not len(losses) == len(scalers) == len(weights):
        raise refuse(entry.at, "`loss_terms`, `loss_weights` and `scalers` are lists of the same length.")
    if unknown := [name for name in scalers if name not in SCALERS]:
        raise refuse(entry.where("scalers"), f"There is no scaler '{unknown[0]}'. Use NoScaler or MeanScaler.")
    terms = [
        node("weighted", at, loss=read_loss(loss, scope, training), weight=Placed(weight, at), scale=SCALERS[scaler])
        for loss, scaler, (_, weight, at) in zip(losses, scalers, weights.entries(), strict=True)
    ]
    return node("sum", entry.where("key"), terms=terms)
