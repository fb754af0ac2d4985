"""The interface of a kind of layer. `registry.py` lists the kinds."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from spatial_assets.checks.core.check import Check
from spatial_assets.checks.core.corrected import Corrected
from spatial_assets.checks.core.criteria import MAX_LOSS, Baseline, Criteria
from spatial_assets.checks.core.report import Report
from spatial_assets.checks.registry import standard_checks
from spatial_assets.gate.request import GateRequest, Opener
from spatial_assets.gate.validation import Validation, validate
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.proj.grids import Grids
from spatial_assets.layers.functions.user_code import Code, hashes_of
from spatial_assets.layers.inherited_heights import common_heights, passed_on
from spatial_assets.layers.rules.base import KEY, Rule, TimedRule
from spatial_assets.layers.rules.context import RuleContext, RuleInputs
from spatial_assets.layers.rules.registry import AnyRule, RuleName
from spatial_assets.layers.rules.unique import KeyRule
from spatial_assets.layers.settings.fields import (
    ExportCrs,
    Model,
    Name,
    Notify,
    Share,
    SqlName,
    Timeout,
    Word,
    Words,
    as_list,
    require_dagster_owners_and_tags,
)
from spatial_assets.layers.settings.values import parse_extent
from spatial_assets.layers.tables import SPATIAL_KEYS, is_declared_table, spatial_requests
from spatial_assets.resources import limits
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.exports.base import Export
from spatial_assets.resources.exports.files import GeoParquet
from spatial_assets.resources.exports.registry import EXPORTS
from spatial_assets.resources.formats.artifacts.delivered import Delivered
from spatial_assets.resources.formats.artifacts.extract import Extract
from spatial_assets.wording import listed

if TYPE_CHECKING:
    ExportName = str
else:
    ExportName = Literal[*EXPORTS]

_TABLE_KEYS = ("export_table", "export_schema", "export_multi")


@dataclass(frozen=True, kw_only=True)
class LayerInputs:
    """The files and facts that a layer is made from. The files are on this machine's disk."""

    files: list[Path]
    """The artifact of each of the layer's published `parents`, in order; or a source's delivery."""
    reports: Mapping[str, Report] = field(default_factory=dict)
    """The report of each published parent, by the parent's name."""
    last: Report | None = None
    """The report of a derived layer's last good version, if it has one."""
    text_columns: Collection[str] = ()
    """The delivery's columns that have been text before, and so stay text."""
    id_columns: Collection[str] = ()
    """The columns that have been made from the delivery's feature ids before."""
    date_orders: Mapping[str, str] = field(default_factory=dict)
    """Whether the day or the month came first before, by the delivered column's name."""
    corrected: Sequence[Corrected] = ()
    """What each of the layer's corrections found in the delivery of its last good version."""
    in_common_crs: Callable[[], list[Delivered] | None] = lambda: None
    """A function that returns each parent's geometry as it was delivered.

    It returns None unless all were delivered in one CRS other than EPSG:4326.
    """
    as_delivered: Sequence[Callable[[], Delivered | None]] = ()
    """For each of `files`, a function that does as `in_common_crs` does for that parent alone."""
    in_crs: Callable[[str, str], Extract] | None = None
    """A function that takes a parent's name and a CRS, and returns the parent in that CRS.

    It starts from the parent's geometry as delivered.
    """
    rule_inputs: RuleInputs | None = None
    """What the layer's rules know of other layers. If this is None, no rule is applied."""
    grids: Grids | None = None
    credit: Mapping[str, str] = field(default_factory=dict)
    """The licence and attribution that a tile set is to carry."""
    default_keys: Collection[str] = ()
    """The keys in the project's `defaults`."""
    root: Path
    """The project's folder, in which `layers.yaml` lies."""
    scratch: Path


class Layer(Model):
    """One entry under `layers` in `layers.yaml`, with the keys that every kind of layer has.

    The fields are the keys, which `docs/configuration.md` describes. The class variables say how a
    kind of layer behaves.
    """

    description: str | None = None
    license: str | None = None
    attribution: str | None = None
    source_group: str | None = Field(default=None, pattern=r"^[\w][\w .-]{0,62}$")
    group: Word | None = None
    owners: Words = ()
    tags: dict[str, str] = Field(default_factory=dict)
    deps: Words = ()
    notify: Notify = ()
    renamed_from: Name | None = None

    kind: ClassVar[str]
    """The key that marks this kind of layer in `layers.yaml`, such as "join"."""
    shaping_keys: ClassVar[set[str]]
    """The settings that decide the layer's content. The others check it or say where it goes."""
    inert_keys: ClassVar[set[str]] = {
        "description", "source_group", "group", "owners", "tags", "deps", "notify", "renamed_from",
        "exports", "export_crs", "export_table", "export_schema", "export_multi", "timeout",
        "license", "attribution", "order",
    }  # fmt: skip
    """The settings that affect neither the layer's content nor whether it passes."""
    has_features: ClassVar[bool] = True
    """Whether the layer is a table of features, which a tile set is not."""
    takes_tables: ClassVar[bool] = False
    """Whether its parents may be tables, and so whether it may be one."""
    reprojects: ClassVar[bool] = False
    """Whether its features may come in another CRS than EPSG:4326, so that datum grids matter."""
    is_reproducible: ClassVar[bool] = True
    """Whether the same settings and inputs always give the same features."""
    is_made_of_parts: ClassVar[bool] = False
    """Whether its rows are those of all its parents. If not, its geometry is its first parent's."""

    @model_validator(mode="after")
    def _dagster_would_load_it(self) -> Self:
        require_dagster_owners_and_tags(self.owners, self.tags)
        return self

    @classmethod
    def takes(cls, key: str, settings: Mapping[str, Any]) -> bool:
        """Whether a layer of this kind, with these settings as they were typed, can have a key."""
        return key in cls.model_fields

    @property
    def parents(self) -> tuple[str, ...]:
        """The names of the layers that this layer is built from, in order. A source has none."""
        return ()

    @property
    def has_geometry(self) -> bool:
        """False if the settings say that it is a table. A build may yet turn out to be one."""
        return True

    def geometry_parents(self, tables: Collection[str] = ()) -> list[str]:
        """Return the parents that its geometry comes from: all for a union, or else the first.

        Those among `tables` are passed over.
        """
        spatial = [name for name in self.parents if name not in tables]
        return spatial if self.is_made_of_parts else spatial[:1]

    @property
    def summary(self) -> str:
        """A sentence that says what the layer is, for use if it has no `description`."""
        return f"{self.kind.capitalize()} of {listed(self.parents)}."

    @property
    def named_rules(self) -> dict[str, Rule]:
        """The layer's rules by name, including the rule that its `key` amounts to."""
        return {}

    @property
    def reference_layers(self) -> dict[str, bool]:
        """The layers that its rules name, each with whether a blocking rule needs that layer."""
        rules = self.named_rules.values()
        needed = {
            name for rule in rules if rule.severity == "block" for name in rule.reference_layers
        }
        return {name: name in needed for rule in rules for name in rule.reference_layers}

    @property
    def can_lack_inputs(self) -> bool:
        """Whether it is built without those of its parents that have never been published."""
        return False

    @property
    @abstractmethod
    def export_kinds(self) -> list[type[Export]]:
        """The kinds of export that the layer has. The first is the artifact itself."""

    @abstractmethod
    def checks(self, last: Report | None = None) -> list[Check]:
        """Return new instances of the layer's built-in checks, which do not include its rules.

        `last` is the report of the last good version, for a check that compares with it.
        """

    @abstractmethod
    def run_gate(
        self, layer_inputs: LayerInputs, criteria: Criteria, folder: Path, *, write: bool = True
    ) -> Validation:
        """Make the layer in `folder`, check it, and return the outcome.

        With `write` false, a layer of features is only checked, and no artifact is written.
        """

    def criteria(self) -> Criteria:
        """Return the criteria that the layer's own settings give.

        `pipeline/versions/criteria.py` adds the rest.
        """
        return Criteria()

    @property
    def timeouts(self) -> list[timedelta]:
        """The time limit of each of the user's own queries and functions that the layer runs."""
        return []

    def code(self, root: Path) -> Code:
        """Return the contents of the user's files that define the layer, if there are any."""
        return {}

    def settings(self, root: Path) -> dict[str, Any]:
        """Return the settings that the layer is built and checked by, as JSON values.

        A change in them calls for a new validation. Defaults are left out, and the hashes of the
        user's files are under `code`.
        """
        values = self.model_dump(mode="json", exclude=self.inert_keys, exclude_defaults=True)
        if code := self.code(root):
            values["code"] = hashes_of(code)
        return values

    def files_edited_since(self, settings: Mapping[str, Any], root: Path) -> list[str]:
        """Return the user's files, of the layer and its rules, that were edited since `settings`.

        `settings` are those that a `ValidationRecord` kept.
        """
        parts = [settings, *settings.get("rules", {}).values()]
        known = {each for part in parts if isinstance(part, dict) for each in part.get("code", ())}
        code = self.code(root)
        for rule in self.named_rules.values():
            code |= rule.code(root)
        return [name for name, each in zip(code, hashes_of(code), strict=True) if each not in known]

    def shaping(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of `settings` that decide the layer's content.

        `settings` may be the present ones, or those that a `ValidationRecord` kept.
        """
        return {key: settings[key] for key in (*self.shaping_keys, "code") if key in settings}


class FeatureLayer(Layer):
    """A layer that is a table of features. A subclass gives `features`; the gate does the rest."""

    geometry: Annotated[Literal["none"], BeforeValidator(lambda v: str(v).lower())] | None = None
    extent: Annotated[Extent, BeforeValidator(parse_extent)] | None = None
    near: Annotated[str, Field(min_length=1)] | None = None
    invalid: Literal["block", "repair"] = "block"
    quarantine_up_to: Annotated[Share, Field(lt=1)] = 0
    allow_empty: bool = False
    max_loss: Share = MAX_LOSS
    volatile_columns: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    key: Words = ()
    rules: dict[RuleName, AnyRule] = Field(default_factory=dict)
    exports: Annotated[tuple[ExportName, ...], BeforeValidator(as_list)] = ()
    export_crs: ExportCrs | None = None
    export_table: SqlName | None = None
    export_schema: SqlName | None = None
    export_multi: bool = False
    order: Literal["as_delivered", "spatial"] = "as_delivered"
    timeout: Timeout = limits.TIMEOUT

    follows_inputs: ClassVar[bool] = False
    """Whether its rows and columns follow from its inputs, so a loss is checked only in those."""

    @model_validator(mode="after")
    def _names_a_table_only_to_export_it(self) -> Self:
        for key in _TABLE_KEYS:
            if getattr(self, key) and "postgis" not in self.exports:
                raise ValueError(f"`{key}` needs `postgis` among `exports`")
        return self

    @model_validator(mode="after")
    def _table_asks_nothing_spatial(self) -> Self:
        if self.geometry and not self.takes_tables:
            raise ValueError(f"`{self.kind}` works on geometry, so it cannot have `geometry: none`")
        if self.geometry and (asked := self._spatial_request()):
            raise ValueError(f"{asked} needs a geometry, and `geometry: none` makes it a table")
        return self

    def _spatial_request(self, apart_from: Collection[str] = ()) -> str | None:
        """Return words for a setting that a table could not have, if there is any."""
        keys = self.model_fields_set - {*apart_from}
        return next(spatial_requests(keys, self.exports, self.rules), None)

    @property
    def has_geometry(self) -> bool:
        """Whether the layer is without `geometry: none`."""
        return self.geometry is None

    @classmethod
    def takes(cls, key: str, settings: Mapping[str, Any]) -> bool:
        """Whether the layer can have a key. Some need a geometry, and some an export to PostGIS."""
        if key in SPATIAL_KEYS and is_declared_table(settings):
            return False
        if key in _TABLE_KEYS:
            return "postgis" in str(settings.get("exports"))
        return super().takes(key, settings)

    @abstractmethod
    def features(self, layer_inputs: LayerInputs) -> Opener:
        """Return a function that opens the layer's features."""

    @property
    def export_kinds(self) -> list[type[Export]]:
        """GeoParquet, and then each kind of export that `exports` names."""
        return [GeoParquet, *(EXPORTS[name] for name in dict.fromkeys(self.exports))]

    @property
    def named_rules(self) -> dict[str, Rule]:
        """The layer's `rules`, after a rule called "key" if the layer has a `key`."""
        key: dict[str, Rule] = {KEY: KeyRule(unique=self.key)} if self.key else {}
        return key | self.rules

    @property
    def runs_user_code(self) -> bool:
        """Whether a query or a function of the user's makes its features."""
        return False

    @property
    def timeouts(self) -> list[timedelta]:
        """The layer's own `timeout` if it runs user code, and then that of each timed rule."""
        rules = [rule for rule in self.rules.values() if isinstance(rule, TimedRule)]
        of_rules = [rule.timeout or self.timeout for rule in rules]
        return [self.timeout, *of_rules] if self.runs_user_code else of_rules

    def settings(self, root: Path) -> dict[str, Any]:
        """Return the settings as `Layer.settings` does, with each rule's own keys and code."""
        settings = super().settings(root)
        for name, rule in self.rules.items():
            # These keys do not affect whether a rule passes, so editing them needs no validation.
            inert = {"description", "timeout"}
            own = rule.model_dump(mode="json", exclude=inert, exclude_defaults=True)
            if code := rule.code(root):
                own["code"] = hashes_of(code)
            settings["rules"][name] = own
        return settings

    def _for_gate(self, layer_inputs: LayerInputs, criteria: Criteria) -> Opener:
        """Return a function that opens the rows which the gate is to see."""
        return self.features(layer_inputs)

    def _with_heights(self, validation: Validation, layer_inputs: LayerInputs) -> Validation:
        """Return a build's validation, with the height system of the inputs whose Z it has kept."""
        report, reports = validation.report, layer_inputs.reports
        if report.heights or not (reports and report.has_heights and validation.scan):
            return validation
        if self.follows_inputs:
            origins = {name: reports[name] for name in self.geometry_parents() if name in reports}
        else:
            published = [name for name in self.parents if name in reports]
            files = dict(zip(published, layer_inputs.files, strict=True))
            origins = passed_on(validation.scan.survey, reports, files)
        return replace(validation, report=replace(report, heights=common_heights(origins)))

    def checks(self, last: Report | None = None) -> list[Check]:
        """Return the standard checks that every layer of features has."""
        return standard_checks(has_geometry=self.has_geometry)

    def criteria(self) -> Criteria:
        """Return the criteria from the settings that every layer of features has."""
        return Criteria(
            extent=self.extent,
            make_valid=self.invalid == "repair",
            quarantine_up_to=self.quarantine_up_to,
            allow_empty=self.allow_empty,
            max_loss=self.max_loss,
            volatile_columns=self.volatile_columns,
            key=self.key,
        )

    def run_gate(
        self, layer_inputs: LayerInputs, criteria: Criteria, folder: Path, *, write: bool = True
    ) -> Validation:
        """Put the layer's features through the gate, with its checks and its rules.

        The layer may be empty if it `follows_inputs`, or if an input is empty. Unless it follows
        its inputs, a derived layer is compared with its last good version.
        """
        if self.follows_inputs or not all(r.tally.written for r in layer_inputs.reports.values()):
            criteria = replace(criteria, allow_empty=True)
        if layer_inputs.last and not self.follows_inputs:
            criteria = replace(criteria, baseline=Baseline(layer_inputs.last))

        checks = self.checks(layer_inputs.last)
        with ExitStack() as stack:
            if given := layer_inputs.rule_inputs:
                context = RuleContext(
                    given,
                    layer_inputs.root,
                    layer_inputs.scratch,
                    criteria.grids,
                    stack,
                    self.timeout,
                )
                checks += [rule.check(name, context) for name, rule in self.named_rules.items()]
            request = GateRequest(
                self._for_gate(layer_inputs, criteria), checks, criteria, folder, write
            )
            validation = validate(request)
        self._require_suits(validation.report, layer_inputs.default_keys)
        return self._with_heights(validation, layer_inputs)

    def _require_suits(self, report: Report, default_keys: Collection[str]) -> None:
        """Refuse a build that is a table if the settings need a geometry, and the reverse."""
        if report.has_geometry and not self.has_geometry:
            raise ConfigError(
                "The layer has `geometry: none`, but its result has a geometry. Remove that "
                "setting, or leave the geometry out of the result."
            )
        if not report.has_geometry and (asked := self._spatial_request(default_keys)):
            raise ConfigError(
                f"Its result has no geometry, which {asked} needs. If it is meant to be a table, "
                "give it `geometry: none`, and no setting that is spatial."
            )
