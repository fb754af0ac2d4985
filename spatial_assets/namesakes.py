"""Live beside a host's own `resources`, `sensors` or `checks`.

Dagster projects often have modules of these names, and a process has room for one of each. Where
it has or could import such a namesake, our three packages are loaded under private names, and the
imports within our own modules are pointed there. The plain names are left to the host.
"""

import builtins
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from spatial_assets.startup import own_process

PACKAGES = ("resources", "sensors", "checks")
CONFIG_VARIABLE = "SPATIAL_ASSETS_CONFIG"
HOME = Path(__file__).parents[1]
_PRIVATE = "_spatial_assets_"


def _is_foreign(origin: str | None) -> bool:
    """A folder that is no package has no origin, and hides nothing."""
    return origin is not None and Path(origin).resolve().parent.parent != HOME.resolve()


def _namesake(name: str, *also_in: str) -> ModuleSpec | None:
    # Dagster adds the working directory only after it has loaded its plugins.
    specs = (PathFinder.find_spec(name, [folder]) for folder in ("", *sys.path, *also_in))
    return next((spec for spec in specs if spec and _is_foreign(spec.origin)), None)


def _is_taken(name: str) -> bool:
    module = sys.modules.get(name)
    return bool(module and _is_foreign(getattr(module, "__file__", None) or "a namespace package"))


def _import(
    name: str, scope: Any = None, local: Any = None, names: Any = (), level: int = 0
) -> Any:
    is_ours = not level and name.partition(".")[0] in PACKAGES
    return builtins.__import__(_PRIVATE + name if is_ours else name, scope, local, names, level)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
        super().exec_module(module)


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith((_PRIVATE, f"{__package__}.")):
            return None
        found = PathFinder.find_spec(name.removeprefix(_PRIVATE), path or [str(HOME)])
        if found is None or found.origin is None:
            return None
        spec = ModuleSpec(name, _Loader(name, found.origin), origin=found.origin)
        spec.submodule_search_locations, spec.has_location = found.submodule_search_locations, True
        return spec


def _has_made_room() -> bool:
    return any(isinstance(finder, _Finder) for finder in sys.meta_path)


def make_room(config: str | None = None) -> None:
    """Before any of the three is imported. The user's `definitions` may lie beside `config`."""
    given = Path(config or os.environ.get(CONFIG_VARIABLE) or ".")
    root = str(given if given.is_dir() else given.parent)
    if not _has_made_room() and any(_is_taken(n) or _namesake(n, root) for n in PACKAGES):
        sys.meta_path.insert(0, _Finder())


def give_way(name: str) -> None:
    """A host in an editable install comes after us on the path, so its import finds us first."""
    if name in PACKAGES and (spec := _namesake(name)) and spec.loader:
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


def work(module: str, *arguments: str) -> None:
    """Call a worker's `main`. Under `python -m`, its imports would find the host's modules."""
    prefix = _PRIVATE if _has_made_room() and module.partition(".")[0] in PACKAGES else ""
    with own_process():
        import_module(prefix + module).main(*arguments)
