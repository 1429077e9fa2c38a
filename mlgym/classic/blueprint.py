"""A user's components, gathered on one object for `mlgym.run`."""

import hashlib
import inspect
from collections.abc import Callable
from typing import Any

import cloudpickle

from mlgym.classic.vocabulary import KINDS, REPLACEMENTS
from mlgym.core.errors import InputError
from mlgym.core.job_config import encode
from mlgym.core.registry import register

Factory = Callable[..., Any]


class Blueprint:
    """Each method takes a name and a class or function, or serves as a decorator when given only the name.

    The contracts are those of `mlgym.register`. A name that is taken is replaced.
    """

    def __init__(self) -> None:
        self._entries: list[tuple[str, str, Factory, dict[str, Any]]] = []

    def component(self, type_key: str, variant_key: str, factory: Factory | None = None, **traits: Any) -> Any:
        """A variant of a classic component type, of a new type, or of any kind of the short spelling."""
        if type_key in REPLACEMENTS:
            raise InputError(f"{type_key} takes no further variants. {REPLACEMENTS[type_key]}")

        def add(factory: Factory) -> Factory:
            self._entries.append((KINDS.get(type_key, type_key), variant_key, factory, traits))
            return factory

        return add if factory is None else add(factory)

    def model(self, key: str, factory: Factory | None = None, **traits: Any) -> Any:
        return self.component("model", key, factory, **traits)

    def dataset(self, identifier: str, factory: Factory | None = None) -> Any:
        return self.component("data", identifier, factory)

    def collator(self, injectable_id: str, factory: Factory | None = None) -> Any:
        return self.component("collator", injectable_id, factory)

    def loss(self, key: str, factory: Factory | None = None) -> Any:
        return self.component("loss", key, factory)

    def metric(self, key: str, factory: Factory | None = None, **traits: Any) -> Any:
        return self.component("metric", key, factory, **traits)

    def post_processor(self, key: str, factory: Factory | None = None) -> Any:
        return self.component("post_processor", key, factory)

    def inject(self, injectable_id: str, value: Any) -> None:
        """What `{injectable: {id: …}}` becomes. Plain data is written into the run; other objects are not stored."""

        def injected(digest: str = "") -> Any:
            return value

        # It counts as code of the caller's, which is sent to workers and is part of each job's identity.
        injected.__module__ = inspect.stack(0)[1].frame.f_globals["__name__"]
        try:
            encode(value)
            traits = {"value": value}
        except TypeError:
            traits = {"settings": {"digest": hashlib.sha256(cloudpickle.dumps(value)).hexdigest()[:12]}}
        self.component("injectable", injectable_id, injected, **traits)

    def register(self) -> None:
        """`mlgym.run(…, blueprint=…)` calls this. Call it yourself in a plugin file, or before `mlgym.resume`."""
        for kind, variant, factory, traits in self._entries:
            register(kind, variant, replace=True, **traits)(factory)
