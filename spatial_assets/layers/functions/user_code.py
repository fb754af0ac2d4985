"""Load a user's Python file by its path, and notice when it has been edited."""

import ast
import os
import sys
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from spatial_assets.resources.errors import ConfigError

Code = dict[str, bytes]
"""The contents of a user's files, each by what a message calls it."""


def package_around(folder: Path) -> Path | None:
    """Return the outermost Python package that `folder` is or lies in, or None.

    In a project that Dagster's `dg` made, that is a folder such as `src/agency`.
    """
    folders = (*reversed(folder.parents), folder)
    return next((each for each in folders if (each / "__init__.py").exists()), None)


def import_roots(root: Path) -> list[Path]:
    """Return the folders to import the user's modules from.

    They are the project's folder, and the parent of any package that it lies in.
    """
    package = package_around(root)
    return [root, package.parent] if package else [root]


def module_path(root: Path, module: str) -> Path:
    """Return the path of a user's module, which may not exist.

    `analysis`, `jobs.analysis` and `jobs/analysis.py` all name a file from the folder of
    `layers.yaml`. Failing that, a dotted name is looked for in the package that `layers.yaml` lies
    in.
    """
    if module.endswith(".py"):
        return root / module
    stems = (each / module.replace(".", "/") for each in import_roots(root))
    paths = [path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py"))]
    return next(filter(Path.exists, paths), paths[1])


@lru_cache(maxsize=256)
def _imports(source: bytes) -> list[str]:
    """Return every name in the source's imports that may be a module. Relative ones keep dots."""
    names: list[str] = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = "." * node.level + (node.module or "")
                names += [
                    base,
                    *(f"{base}.{a.name}" if node.module else base + a.name for a in node.names),
                ]
    return names


def _imported_file(root: Path, importer: Path, name: str) -> Path:
    """Return the file that an import in `importer` would mean in the project. It may not exist."""
    module = name.lstrip(".")
    if module == name:
        return module_path(root, module)
    package = importer
    for _dot in name.removesuffix(module):
        package = package.parent
    path = module_path(package, module)
    # `from . import LIMIT` may name no module, but something that the package itself defines.
    return path if path.exists() or "." in module else package / "__init__.py"


def _sources(root: Path, path: Path) -> dict[Path, bytes]:
    """Return the contents of the file, and of the project's files that it imports, at any depth."""
    found: dict[Path, bytes] = {}
    pending = [path]
    while pending:
        path = pending.pop()
        if path not in found and path.is_file():
            found[path] = path.read_bytes()
            names = (name for name in _imports(found[path]) if name.strip("."))
            pending += [_imported_file(root, path, name) for name in names]
    return found


def source_files(root: Path, reference: str) -> Code:
    """Return the user's files behind a `module:function`.

    They are the module's own file, and the project's files that it imports, at any depth.
    """
    sources = _sources(root, module_path(root, reference.partition(":")[0]))
    return {os.path.relpath(path, root): content for path, content in sources.items()}


def hashes_of(code: Code) -> list[str]:
    """Return the SHA-256 of each file's contents, in hexadecimal."""
    return [sha256(content).hexdigest() for content in code.values()]


def load_module(root: Path, module: str) -> ModuleType:
    """Execute a user's module afresh from its file, and return it.

    This changes `sys.path`, so it is only for a process of our own.
    """
    path = module_path(root, module)
    if not path.is_file():
        raise ConfigError(f"There is no file {path.name} in {path.parent}.")

    # These go last, so that a user's calendar.py does not hide the library of that name.
    sys.path += [str(each) for each in import_roots(root) if str(each) not in sys.path]

    result = ModuleType(_name_for(module, path))
    result.__file__ = str(path)
    if module.endswith(".py"):
        result.__package__ = ""
    else:
        result.__package__ = module if path.name == "__init__.py" else module.rpartition(".")[0]
    if path.name == "__init__.py":
        result.__path__ = [str(path.parent)]
    sys.modules[result.__name__] = result
    exec(compile(path.read_bytes(), path, "exec"), vars(result))
    return result


def _name_for(module: str, path: Path) -> str:
    """Return the name to load a user's module under.

    That is its own name, by which a process that it spawns can import it, unless the name is taken.
    """
    name = module.removesuffix(".py")
    if name.isidentifier() and name not in sys.modules:
        spec = find_spec(name)
        if spec and spec.origin == str(path):
            return name
    return f"spatial_assets_user_{path.stem}"


def load_function(root: Path, reference: str) -> Any:
    """Return the function that `module:function` names, loading its module with `load_module`."""
    module, _, name = reference.partition(":")
    return getattr(load_module(root, module), name)
