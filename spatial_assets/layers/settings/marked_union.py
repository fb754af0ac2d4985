"""A choice among models, each marked in `layers.yaml` by a key of its own."""

from collections.abc import Mapping
from typing import Annotated, Any, Union

from pydantic import Discriminator, Tag


def marked_union(kinds: Mapping[str, type], base: Any, error_type: str, message: str) -> Any:
    """The models derive from `base`, and have their key as `kind`."""

    def kind_of(value: Any) -> str | None:
        if isinstance(value, dict):
            return next((kind for kind in kinds if kind in value), None)
        return value.kind if isinstance(value, base) else None

    tagged = tuple(Annotated[model, Tag(kind)] for kind, model in kinds.items())
    chooser = Discriminator(kind_of, custom_error_type=error_type, custom_error_message=message)
    return Annotated[Union[tagged], chooser]  # noqa: UP007 - its members are not known here
