"""The part of the user's source files that some components may depend on. Where that is unclear, it is all of them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from mlgym.config.user_code.statements import Statement, read_statements
from mlgym.core.job_config import digest

# With these, code can reach a definition that it does not name.
_LOOKUPS = {
    *("globals", "locals", "exec", "import __main__", "__globals__", "f_globals", "__getattr__", "registry"),
    *("__import__", "import_module", "exec_module", "run_path", "locate", "getmembers", "getmodule", "instantiate"),
    *("__subclasses__", "__init_subclass__", "metaclass"),
    *("pickle", "import pickle", "cloudpickle", "dill", "joblib", "import joblib", "read_pickle", "unsafe_load"),
    *("weights_only", "allow_pickle"),  # a pickle names its classes
}
# And with these, its own comments, docstrings or line numbers.
_READS_SOURCE = {"__doc__", "getdoc", "getsource", "getsourcelines", "getcomments", "linecache", "f_lineno", "__code__"}


class UsedSource:
    def __init__(self, files: Mapping[str, Path]) -> None:
        """`files` are by their names in a digest."""
        self.files = files
        contents = {name: file.read_bytes() for name, file in files.items()}
        self._hashes = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
        self._statements: dict[str, list[Statement]] = {}
        for name, content in contents.items():
            try:
                self._statements[name] = read_statements(content)
            except (SyntaxError, ValueError, RecursionError):
                self._statements[name] = [
                    Statement(self._hashes[name], frozenset(), frozenset(), frozenset(), None, {})
                ]
        self._all = [statement for statements in self._statements.values() for statement in statements]
        self._by_name = defaultdict(list)
        for statement in self._all:
            for name in statement.binds or ():
                self._by_name[name].append(statement)
        self.optional_names = set(self._by_name)
        modules = {part for file in files.values() for part in (file.stem, file.parent.name)}
        imported = {(name, module) for statement in self._all for name, module in statement.aliases.items()}
        self._module_names = {name for name, module in imported if module in modules}

    def digest(self, names: Iterable[str]) -> str | None:
        """`names` are the components' keys, and whatever else may name a definition. None if no source counts."""
        used = self._used(names)
        if any(self._can_reach_anything(statement) for statement in used):
            used = self._all
        if any(statement.words & _READS_SOURCE for statement in used):
            return digest(self._hashes)
        chosen = set(map(id, used))
        texts = {name: [part.text for part in parts if id(part) in chosen] for name, parts in self._statements.items()}
        return digest({name: found for name, found in texts.items() if found}) if used else None

    def _used(self, names: Iterable[str]) -> list[Statement]:
        """Names match across all files, which can only take in too much."""
        used = {id(statement): statement for statement in self._all if statement.binds is None}
        pending = {*names, *(name for statement in used.values() for name in self._named_by(statement))}
        while pending:
            for statement in self._by_name.get(pending.pop(), ()):
                if id(statement) not in used:
                    used[id(statement)] = statement
                    pending |= self._named_by(statement)
        return list(used.values())

    def _named_by(self, statement: Statement) -> set[str]:
        return {*statement.mentions, *(name for owner, name in statement.attributes if owner in self._module_names)}

    def _can_reach_anything(self, statement: Statement) -> bool:
        """As `getattr(my_module, name)` and `sys.modules[name]` can. The method `eval` is not the function."""
        looks_up = statement.words & _LOOKUPS or statement.mentions & {"eval", "vars"}
        has_module = statement.values & self._module_names or {"import sys", "import modules"} <= statement.mentions
        return bool(looks_up or has_module or ("sys", "modules") in statement.attributes)
