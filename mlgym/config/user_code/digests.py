"""A digest of any Python value, which is the same in each process. A pickle's is not: it shows addresses and hashes."""

import copyreg
import io
import os
import random
import sys
from collections.abc import Callable, Iterator
from enum import Enum
from functools import cached_property
from pathlib import PurePath
from types import CodeType, FunctionType, GetSetDescriptorType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np
import xxhash

from mlgym.config.user_code import bytecode
from mlgym.config.user_code.reads import DIGITS, UNKNOWN
from mlgym.config.user_code.sources import is_users_module
from mlgym.core.given import Given

_NUMBERS = frozenset({type(None), bool, int, float, complex})
_LONGEST_PATH = 255
_MOST_TEXTS = 200  # in one list; a longer one is data
# Objects of these packages log or synchronize. They hold times and handles, and give nothing back to training.
_WITHOUT_INFLUENCE = {
    *("threading", "_thread", "concurrent", "logging", "_csv", "loguru", "structlog", "tqdm", "rich"),
    *("wandb", "mlflow", "tensorboard", "tensorboardX", "IPython", "ipykernel"),
}


class Digester:
    def __init__(self, refer: Callable[[Any], str], note_cache: Callable[[Any], None]) -> None:
        """`refer` names a function, class or module of the user's, whose content is not part of the digest."""
        self.refer, self.note_cache = refer, note_cache
        self.texts: set[str] = set()
        self._known: dict[int, tuple[Any, str]] = {}  # with the value, so that its id is not used again

    def digest(self, value: Any) -> str:
        """UNKNOWN for what cannot be looked into, such as a generator or a connection."""
        try:
            return self._digest(value)[:DIGITS]
        except Exception:
            self._known.clear()  # some were under way
            return UNKNOWN

    def _digest(self, value: Any) -> str:
        if type(value) is str and len(value) <= _LONGEST_PATH:
            self.texts.add(value)
        if type(value) in _NUMBERS or type(value) is str:
            return xxhash.xxh3_128_hexdigest(ascii(value).encode())
        if id(value) not in self._known:
            self._known[id(value)] = value, "cycle"
            hasher = xxhash.xxh3_128()
            for part in self._parts(value):
                hasher.update(part.encode() if isinstance(part, str) else part)
                hasher.update(b"\0")
            self._known[id(value)] = value, hasher.hexdigest()
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> Iterator[Any]:
        """Strings and buffers that together say what the value is."""
        cls = type(value)
        if isinstance(value, FunctionType | type | ModuleType):
            yield from self._definition(value)
            return
        yield self._digest(cls)
        torch = sys.modules.get("torch")
        if _has_no_influence(value):
            return
        if cls in (bytes, bytearray):
            yield value
        elif cls in (list, tuple):
            types = set(map(type, value))
            if types <= _NUMBERS or (types == {str} and len(value) > _MOST_TEXTS):
                yield ascii(value)
            else:
                yield from map(self._digest, value)
        elif cls in (dict, MappingProxyType):
            yield self._digest([list(value), list(value.values())])
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self._digest, value))
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject and not np.ma.isMaskedArray(value):
            yield f"{value.dtype} {value.shape}"
            yield np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        elif torch and isinstance(value, torch.Tensor):
            dense = value.detach().cpu().to_dense().contiguous()
            yield f"{value.dtype} {value.shape} {value.requires_grad}"
            yield dense.reshape(-1).view(torch.uint8).numpy()
        else:
            yield self._digest(self._content(value))

    def _definition(self, value: Any) -> Iterator[str]:
        if isinstance(value, ModuleType):
            yield self.refer(value) if is_users_module(vars(value)) else value.__name__
        elif _is_users_definition(value):
            yield self.refer(value)
        else:
            yield value.__qualname__ if isinstance(value, type) else value.__code__.co_qualname
            yield str(value.__module__ if isinstance(value, type) else value.__globals__.get("__name__"))
            # A library's wrapper, such as that of `torch.no_grad()`, holds the user's function.
            if isinstance(value, FunctionType) and value.__closure__ and _is_made_for_user(value):
                registry = getattr(value, "registry", None)  # of `functools.singledispatch`, whose closure is a cache
                yield self._digest(registry or [cell.cell_contents for cell in value.__closure__])

    def _content(self, value: Any) -> Any:
        """What pickle would store of an object, and the like for those that it refuses."""
        if isinstance(value, CodeType):
            signature = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
            return signature, bytecode.instructions(value)
        if isinstance(value, PurePath):
            return str(value)
        if isinstance(value, Enum):
            return value.name, value.value
        if isinstance(value, io.IOBase) and hasattr(value, "name"):  # open for reading
            self.texts.add(str(value.name))
            return None
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, cached_property):
            return value.func
        if isinstance(value, classmethod | staticmethod):
            return value.__func__
        if isinstance(value, GetSetDescriptorType | MemberDescriptorType):
            return value.__name__
        if callable(value) and hasattr(type(value), "cache_clear"):
            if _is_users_definition(value.__wrapped__):
                self.note_cache(value)
            return value.__wrapped__
        if hasattr(type(value), "__func__"):  # a bound method
            return value.__func__, value.__self__
        reduce = copyreg.dispatch_table.get(type(value))
        reduced: Any = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return reduced
        return [list(part) if index in (3, 4) and part else part for index, part in enumerate(reduced)]  # two iterators


def _is_users_definition(value: Any) -> bool:
    if isinstance(value, FunctionType):
        return is_users_module(value.__globals__)
    module = sys.modules.get(getattr(value, "__module__", ""))
    return module is None or is_users_module(vars(module))


def _is_made_for_user(function: FunctionType) -> bool:
    """Whether it was made by a call, and is not simply what its library offers under that name."""
    module = sys.modules.get(function.__module__ or "")
    is_offered = module and not is_users_module(vars(module)) and vars(module).get(function.__name__) is function
    return not is_offered


def _has_no_influence(value: Any) -> bool:
    """Reads of the environment are observed, and each job seeds the global random generators."""
    if value is os.environ or value is random.random.__self__ or value is np.random.random.__self__:  # type: ignore[attr-defined]
        return True
    if isinstance(value, Given):
        return True
    if isinstance(value, io.IOBase) and not isinstance(value, io.StringIO | io.BytesIO):
        return value.closed or value.writable()
    module = str(type(value).__module__)
    return module.partition(".")[0] in _WITHOUT_INFLUENCE or ".tensorboard" in module
