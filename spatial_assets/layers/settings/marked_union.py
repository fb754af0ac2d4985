"""A choice among models, each marked in `layers.yaml` by a key of its own."""

from collections.abc import Mapping
from typing import Annotated, Any, Union

from pydantic import Discriminator, Tag


def marked_union(kinds: Mapping[str, type], base: Any, error_type: str, message: str) -> Any:
    """Return a pydantic type that chooses among models by which of their keys a mapping has.

    `kinds` has the models by their keys. Each derives from `base`, and has its key as `kind`. A
    value with none of the keys gives an error of `error_type`, with `message`.
    """

    def kind_of(value: Any) -> str | None:
        if isinstance(value, dict):
            return next((kind for kind in kinds if kind in value), None)
        return value.kind if isinstance(value, base) else None

    tagged = tuple(Annotated[model, Tag(kind)] for kind, model in kinds.items())
    chooser = Discriminator(kind_of, custom_error_type=error_type, custom_error_message=message)
    return Annotated[Union[tagged], chooser]  # noqa: UP007 - its members are not known here
