"""Translates post-processors, and keeps track of what each prediction key stands for.

The original has one chain of post-processors for training and one for evaluation, and either may overwrite a key. Here
there is one chain, in which nothing is overwritten: each output gets a name of its own.
"""

from dataclasses import dataclass, field, replace

from mlgym.classic.fields import READS, WRITES, Fields, node, with_entries
from mlgym.classic.graph import Graph, needed
from mlgym.classic.splits import check_splits
from mlgym.config.tree import Map
from mlgym.core.errors import suggest
from mlgym.core.problems import Location, refuse

POST_PROCESSORS = {
    "SOFT_MAX": ("softmax", ()),
    "ARG_MAX": ("argmax", ()),
    "SIGMOIDAL": ("sigmoid", ("threshold",)),
    "BINARIZATION": ("threshold", ("threshold",)),
    "MIN_OR_MAX": (None, ("agg_fun",)),
    "DUMMY": (None, ()),
}
RESERVED = ("logits", "probabilities", "label", "score", "value", "reject")


@dataclass
class Predictions:
    names: dict[str, str]  # from the file's keys to the names in the run
    complete: bool  # whether the model is known to give no others
    chain: list[Map] = field(default_factory=list)  # the same for training and evaluation
    taken: set[str] = field(default_factory=set)
    reserved: dict[str, str] = field(default_factory=dict)  # which prediction goes by each reserved name
    offers: list[tuple[str, str, Location]] = field(default_factory=list)  # for `expose`, from the training loss

    def branch(self) -> "Predictions":
        return replace(self, names=dict(self.names))

    def source(self, fields: Fields, key: str = READS) -> str:
        if isinstance(fields.placed(key).value, list):
            raise refuse(fields.where(key), "Predictions are not nested here. Return a flat dict, and name one key.")
        name = fields.get(key, str)
        if self.complete and name not in self.names:
            raise refuse(fields.where(key), f"Nothing publishes the prediction '{name}'. {suggest(name, self.names)}")
        return self.names.get(name, name)

    def expose(self, source: str, reserved: str, at: Location) -> bool:
        """Offer a prediction under a name that metrics, the board and `predict` read. The first offer stands."""
        if reserved not in self.reserved:
            self.reserved[reserved] = source
            if source != reserved and reserved not in self.taken:
                self.chain.append(node("copy", at, source=source, output=reserved))
            elif source != reserved:
                self.reserved[reserved] = reserved
        return self.reserved[reserved] == source

    @property
    def trained(self) -> str | None:
        """The prediction that the short spelling's metrics and losses will read."""
        offered = self.offers[0][0] if self.offers else next(iter(self.names), None)
        return self.reserved.get("logits", offered)

    def expose_trained(self) -> None:
        """What the training loss compares with the targets is what the model predicts."""
        for source, reserved, at in self.offers[:1]:
            if reserved != "value" or "label" not in self.reserved:
                self.expose(source, reserved, at)
        for step in [] if self.offers else [step for step in self.chain if step["use"] == "argmax"][:1]:
            self.expose(step["output"], "label", step.at)  # for a user's loss, this is the best guess

    def holds_scores(self, name: str) -> bool:
        """Whether a prediction is known to be something other than a class."""
        makers = [step["use"] for step in self.chain if step.get("output") == name]
        return (
            makers[0] in ("softmax", "sigmoid", "min", "max")
            if makers
            else self.complete and name == self.chain[0]["name"]
        )

    def post_process(self, graph: Graph, entries: list[Fields], splits: list[str]) -> None:
        limited: set[str] = set()
        for entry in sorted(entries, key=lambda entry: "applicable_splits" not in entry):
            flat = Fields(Map(entry.at, entry.rest("key", "applicable_splits")), entry.at, entry.owner)
            params = (
                entry.only("key", "params", "applicable_splits").section("params")
                if "params" in entry.written
                else flat
            )
            if "applicable_splits" in entry:
                check_splits(entry.get("applicable_splits", list[str]), splits, entry.where("applicable_splits"))
                graph.ignore(entry, "applicable_splits", "post-processors run on every split")
            output = params.get(WRITES, str, None)
            if output in limited:
                raise refuse(entry.at, f"'{output}' would differ between splits. Publish each under a key of its own.")
            if output and "applicable_splits" in entry:
                limited.add(output)
            self._add(graph, entry, params)

    def _add(self, graph: Graph, entry: Fields, params: Fields) -> None:
        key, at = entry.get("key", str), entry.where("key")
        if key not in POST_PROCESSORS:
            self._add_own(entry, params)
            return
        use, extras = POST_PROCESSORS[key]
        params.only(READS, WRITES, *extras)
        if key == "DUMMY":
            return
        if key == "SIGMOIDAL":
            graph.ignore(params, "threshold", "SIGMOIDAL gives probabilities, and BINARIZATION applies a threshold")
        threshold = params.placed("threshold", None) if key == "BINARIZATION" else None
        step = node(
            use or params.choice("agg_fun", ("min", "max")), at, source=self.source(params), threshold=threshold
        )
        self._publish(step, "output", params)

    def _add_own(self, entry: Fields, params: Fields) -> None:
        component = needed("post_processor", entry, "key", POST_PROCESSORS)
        reads, writes = ("source", "output") if "source" in component.signature.settings else (READS, WRITES)
        step = with_entries(node(component.variant, entry.where("key")), params.rest(READS, WRITES))
        if READS in params:
            step.put(reads, self.source(params), params.where(READS))
        if WRITES in params:
            self._publish(step, writes, params)
        else:
            self.complete = False
            self.chain += [] if step in self.chain else [step]

    def _publish(self, step: Map, setting: str, params: Fields) -> None:
        key = name = params.get(WRITES, str)
        for earlier in self.chain:
            if setting in earlier and {**earlier, setting: None} == {**step, setting: None}:
                self.names[key] = earlier[setting]
                return
        while name in self.taken or name in RESERVED:
            name += "_"
        self.taken.add(name)
        self.names[key] = name
        self.chain.append(with_entries(step, [(setting, name, params.where(WRITES))]))
