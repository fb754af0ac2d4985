"""`source`: a layer that a publisher delivers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from spatial_assets.checks.content.mistakes import Kind
from spatial_assets.checks.core import criteria
from spatial_assets.checks.core.check import Check
from spatial_assets.checks.core.criteria import Criteria
from spatial_assets.checks.core.report import Report
from spatial_assets.checks.corrections import CorrectionsFit
from spatial_assets.checks.registry import delivery_checks
from spatial_assets.gate.handling import handling_of
from spatial_assets.gate.request import Opener
from spatial_assets.gate.validation import Validation
from spatial_assets.geo.proj.grids import using
from spatial_assets.geo.proj.interpretation import Interpretation, is_known
from spatial_assets.layers.base import FeatureLayer, LayerInputs
from spatial_assets.layers.corrections.applying import with_corrections
from spatial_assets.layers.corrections.settings import (
    Corrections,
    RowCorrection,
    read_corrections,
    require_fitting,
)
from spatial_assets.layers.functions.source import PythonSource
from spatial_assets.layers.settings.fields import (
    PYTHON,
    Crs,
    Duration,
    Headers,
    LongEdges,
    Model,
    SourceAddress,
    Words,
    as_list,
)
from spatial_assets.layers.settings.values import parse_encoding, parse_xy
from spatial_assets.layers.source_columns import Columns
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.core.features import GEOMETRY, AnyCase, Features, ReadOptions
from spatial_assets.resources.formats.core.selection import Selection
from spatial_assets.resources.formats.reading import open_features
from spatial_assets.resources.sources.base import ALL, Source, SourceSettings
from spatial_assets.resources.sources.registry import WEB_SOURCES, source_of
from spatial_assets.resources.sql.conditions import require_one_condition
from spatial_assets.resources.sql.engine import running_engine
from spatial_assets.resources.sql.row_sql import RowSql
from spatial_assets.resources.sql.units import function_measuring_degrees
from spatial_assets.resources.storage.digests import digest

if TYPE_CHECKING:
    ServiceName = str
    ContentWord = str
else:
    ServiceName = Literal[*WEB_SOURCES]
    ContentWord = Literal[*map(str, Kind), criteria.SMOOTH_SHIFT]


COLUMN_KEYS = ("columns", "other_columns", "column_names", "coded_values")
_WEB_ADDRESS = r"(?i)https?://"


def row_filter(settings: Mapping[str, Any]) -> str | None:
    """Return text that stands for which rows a source leaves out, or None if it keeps them all."""
    dropped = sorted(each["key"] for each in settings.get("corrections", ()) if each.get("drop"))
    where: str | None = settings.get("where")
    return f"{where or 'all'}, without {digest(dropped)[:12]}" if dropped else where


class Override(Model):
    """The `override` setting: a delivery that declares `declared` is read as `actual`."""

    declared: Crs
    actual: Crs
    swap_axes: bool = False
    wrap: bool = False


class Alerts(Model):
    """The `alerts` setting: the thresholds of a source layer's alerts."""

    failures_per_hour: float = Field(default=20, ge=0)
    """How many features may fail in an hour before `CRSFailuresClimbing` fires."""
    clean_for: Duration = timedelta(days=30)
    """How long a source must have been clean for one failure to fire `CRSCleanSourceFailing`."""


class SourceLayer(FeatureLayer):
    """A layer that is read from a delivery: a file, a table, a service or a function's result."""

    source: SourceAddress
    service: ServiceName | None = None
    link: Annotated[str, Field(min_length=1)] | None = None
    headers: Headers = Field(default_factory=dict)
    poll_every: Duration | None = None
    matches: Literal["newest", "all"] | None = None
    layer: str | None = None
    crs: Crs | None = None
    encoding: Annotated[str, AfterValidator(parse_encoding)] | None = None
    xy: Annotated[tuple[str, ...], BeforeValidator(parse_xy)] | None = None
    headings: Words = ()
    titles: bool | None = None
    coded_values: Literal["codes", "names"] = "codes"
    long_edges: LongEdges = None
    where: Annotated[str, Field(min_length=1), AfterValidator(require_one_condition)] | None = None
    columns: Columns | None = None
    other_columns: Literal["drop", "keep"] = "drop"
    column_names: Literal["as_delivered", "snake_case"] = "as_delivered"
    override: Override | None = None
    corrections: Corrections = ()
    allow_content: Annotated[tuple[ContentWord, ...], BeforeValidator(as_list)] = ()
    expected_every: Duration | None = None
    alerts: Alerts = Alerts()
    retired: bool = False

    kind = "source"
    takes_tables = True
    reprojects = True
    shaping_keys: ClassVar[set[str]] = {
        "layer",
        "geometry",
        "crs",
        "encoding",
        "xy",
        "headings",
        "titles",
        "long_edges",
        "override",
        "matches",
        "where",
        *COLUMN_KEYS,
    }
    inert_keys = FeatureLayer.inert_keys | {
        "source", "service", "link", "headers", "poll_every", "matches", "expected_every",
        "alerts", "retired",
    }  # fmt: skip

    @model_validator(mode="after")
    def _settings_suit_the_source(self) -> Self:
        for key in ("service", "link", "headers"):
            if getattr(self, key) and not re.match(_WEB_ADDRESS, self.source):
                raise ValueError(f"`{key}` is for a source at an http(s) address")
        if self.titles is not None and not self.headings:
            raise ValueError("`titles` is for a file without a header, which needs `headings`")
        if not isinstance(self.corrections, str):
            self._require_fitting(self.corrections)
        if self.corrections and CorrectionsFit.name in self.rules:
            raise ValueError(
                "a layer with `corrections` cannot have a rule of that name. Rename it"
            )
        return self

    def _require_fitting(self, corrections: Sequence[RowCorrection]) -> None:
        require_fitting(corrections, self.key, [*self.rules])
        if not self.has_geometry and any(GEOMETRY in each.set for each in corrections):
            raise ValueError("a correction sets a geometry, and `geometry: none` makes it a table")

    def corrections_in(self, root: Path) -> tuple[RowCorrection, ...]:
        """Return the corrections, from their file if they have one."""
        if not isinstance(self.corrections, str):
            return self.corrections
        corrections = read_corrections(root / self.corrections)
        try:
            self._require_fitting(corrections)
        except ValueError as error:
            raise ConfigError(f"{self.corrections}: {error}.") from None
        return corrections

    @classmethod
    def takes(cls, key: str, settings: Mapping[str, Any]) -> bool:
        """Whether the layer can have a key. Some keys need an http(s) address, or `headings`."""
        if key == "titles":
            return bool(settings.get("headings"))
        if key in ("service", "link"):
            return bool(re.match(_WEB_ADDRESS, str(settings["source"])))
        return super().takes(key, settings)

    @property
    def overdue_after(self) -> timedelta | None:
        """How long the layer may go without a delivery, or None if there is no limit."""
        return None if self.retired else self.expected_every

    @property
    def plain_headers(self) -> dict[str, str]:
        """The HTTP `headers` with their secret values in plain text, for sending."""
        return {name: value.get_secret_value() for name, value in self.headers.items()}

    @property
    def runs_user_code(self) -> bool:
        """Whether the layer has SQL, or its source is a function or a Postgres table."""
        # Reading a table may mean running the query of a view.
        is_table = self.source.startswith("postgres") and "://" in self.source
        return bool(self.where or self._computed) or self.source.startswith(PYTHON) or is_table

    def open_source(self, root: Path, settle_s: float = 0) -> Source:
        """Return the `Source` from which the layer's deliveries are fetched.

        Relative paths start from `root`. A local file is read only once it has been left alone for
        `settle_s` seconds.
        """
        settings = SourceSettings(
            self.source,
            root,
            self.reading,
            settle_s,
            self.matches,
            self.service,
            self.plain_headers,
            self.timeout,
            self.link,
        )
        return PythonSource.of(settings) if self.source.startswith(PYTHON) else source_of(settings)

    @property
    def reading(self) -> ReadOptions:
        """The options with which a delivery is read, as far as the layer's settings give them."""
        return ReadOptions(
            self.layer,
            self.encoding,
            self.crs,
            self.xy,
            all_parts=self.matches == ALL,
            has_geometry=self.has_geometry,
            headings=self.headings,
            has_titles=self.titles,
            names_codes=self.coded_values == "names",
        )

    def settings(self, root: Path) -> dict[str, Any]:
        """Return the settings, with the corrections themselves in place of their file's name.

        `matches` is left out unless it is `all`, as no other value affects how a delivery is read.
        """
        settings = super().settings(root) | ({"matches": ALL} if self.matches == ALL else {})
        if self.corrections:
            corrections = self.corrections_in(root)
            settings["corrections"] = [
                each.model_dump(mode="json", exclude_defaults=True) for each in corrections
            ]
        return settings

    def checks(self, last: Report | None = None) -> list[Check]:
        """Return the standard checks, and those of a delivery's content and of any corrections."""
        checks = delivery_checks(has_geometry=self.has_geometry)
        return [*checks, *([CorrectionsFit()] if self.corrections else [])]

    def criteria(self) -> Criteria:
        """Return the criteria, with the settings that only a source has."""
        override = None
        if given := self.override:
            actual = Interpretation(given.actual, given.swap_axes, given.wrap)
            override = criteria.CrsOverride(given.declared, actual)
        return replace(
            super().criteria(),
            crs=self.crs,
            override=override,
            long_edges=self.long_edges,
            allow_content=self.allow_content,
        )

    def run_gate(
        self, layer_inputs: LayerInputs, criteria: Criteria, folder: Path, *, write: bool = True
    ) -> Validation:
        """Check the delivery, ignoring any repair of single rows made under another filter."""
        # Under another filter, the positions of a repair's rows would mean other rows.
        now = row_filter(self.settings(layer_inputs.root))
        repairs = [each for each in criteria.repairs if each.rows is None or each.where == now]
        return super().run_gate(
            layer_inputs, replace(criteria, repairs=repairs), folder, write=write
        )

    @property
    def summary(self) -> str:
        """A sentence that says where the layer is delivered from. Of a URL it names the host."""
        if self.source.startswith(PYTHON):
            return f"Delivered by {self.source.removeprefix(PYTHON)}."
        if "://" not in self.source:
            return f"Delivered as {self.source}."
        # The rest of an address may come from the environment, and be a secret.
        return f"Delivered from {urlsplit(self.source).hostname or 'a database'}."

    def features(self, layer_inputs: LayerInputs) -> Opener:
        """Return a function that opens the delivery, with the layer's `where` and `columns`."""
        return partial(self._shaped, layer_inputs)

    def _for_gate(self, layer_inputs: LayerInputs, criteria: Criteria) -> Opener:
        if not self.corrections:
            return self.features(layer_inputs)
        corrections = self.corrections_in(layer_inputs.root)

        @contextmanager
        def corrected() -> Iterator[Features]:
            with self._shaped(layer_inputs) as features, using(criteria.grids):
                read_as = handling_of(features, criteria, write=False).interpretation
                yield with_corrections(
                    features, corrections, self.key, read_as, layer_inputs.corrected
                )

        return corrected

    @property
    def _computed(self) -> dict[str, str]:
        """The expression of each computed column, by the column's name."""
        return {column.name: column.sql for column in self.columns or () if column.sql}

    def _require_no_degrees(self, declared: str | None) -> None:
        """Refuse a `where` or a computed column that would measure a length or area in degrees."""
        crs = self.override.actual if self.override else self.crs or declared
        texts = {f"columns.{name}": text for name, text in self._computed.items()}
        for setting, text in {"where": self.where, **texts}.items():
            if text and crs and is_known(crs) and (name := function_measuring_degrees(text, crs)):
                raise ConfigError(
                    f"In `{setting}`, {name} would work in degrees. Give it each geometry in a "
                    "projected CRS, with ST_Transform(geometry, 'EPSG:4326', 'EPSG:…')."
                )

    @contextmanager
    def _shaped(self, layer_inputs: LayerInputs) -> Iterator[Features]:
        """Open the delivery, filtered by `where`, and with the selection of columns attached."""
        choices = [column.choice for column in self.columns or ()]
        as_text = AnyCase(choice.source for choice in choices if choice.needs_text)
        options = replace(
            self.reading,
            text_columns=AnyCase([*layer_inputs.text_columns, *as_text]),
            date_orders=layer_inputs.date_orders,
            id_columns=AnyCase([*layer_inputs.id_columns, *self.key, *(c.source for c in choices)]),
        )

        path, scratch = layer_inputs.files[0], layer_inputs.scratch
        with open_features(path, options, scratch) as features, running_engine() as engine:
            features.text_columns = [name for name in features.text_columns if name not in as_text]
            self._require_no_degrees(features.crs)
            features, row_sql = self._selected(features), RowSql(engine, self.timeout)
            # An empty GeoJSON file has no columns to name.
            if self.where and features.stated_count != 0:
                features = row_sql.filtered(features, self.where)
            if self._computed and (features.stated_count != 0 or features.declares_columns):
                features = self._selected(row_sql.computed(features, self._computed))
            yield features

    def _selected(self, features: Features) -> Features:
        """Return the features with a selection of their present columns, if the layer has any."""
        if self.columns is None and self.column_names == "as_delivered":
            return features
        selection = Selection(
            features.attributes,
            [column.choice for column in self.columns or ()],
            keeps_others=self.columns is None or self.other_columns == "keep",
            in_snake_case=self.column_names == "snake_case",
            decimal_style=features.decimal_style,
        )
        return replace(features, selection=selection)
