"""Typed schema and validation of the config. config/README.md documents each setting."""

import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from linproj_pipe.config.figure_options import FigureOptions
from linproj_pipe.config.messages import (
    MISSING_SETTING_ADVICE,
    copy_settings,
    format_validation_error,
    replace_invalid_setting,
)
from linproj_pipe.config.parcel_settings import check_parcel_settings
from linproj_pipe.stats.options import (
    CLUSTER_METHODS,
    DEFAULT_CLUSTER_P,
    THICKNESS_NAMES,
    ClusterOptions,
    InferenceOptions,
    Thresholds,
)
from linproj_pipe.utils.errors import ErrorCollector, suggest_name
from linproj_pipe.utils.limits import (
    DEFAULT_ALPHA,
    DEFAULT_RESAMPLES,
    DEFAULT_SEED,
    MAX_FWHM,
    MAX_PROJECTIONS,
    MAX_RESAMPLES,
    check_limit,
    check_resampling,
)

ANALYSIS_NAME_PATTERN = r"\w[\w-]{0,59}"
_LIST_SETTINGS = "levels", "operators", "views", "format"
ALL_COLUMNS = "*"
_MAX_VALIDATION_ATTEMPTS = 4
INFERENCE_KEYS = {field.name for field in fields(InferenceOptions)}


def _wrap_string_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _check_distinct_pair(values: list[str]) -> list[str]:
    if len(values) != 2 or values[0] == values[1]:
        raise ValueError("give two different values, the reference first, as in [a, b].")
    return values


def _check_distinct_levels(values: list[str]) -> list[str]:
    if len(values) < 2 or len(set(values)) < len(values):
        raise ValueError("give at least two different values, the reference first, as in [a, b].")
    return values


def _parse_false(value: Any) -> Any:
    """Convert the string "false" to False, since the YAML loader keeps scalars as strings."""
    return False if isinstance(value, str) and value.casefold() == "false" else value


def _parse_missing_values(value: Any) -> Any:
    """Convert a plain list to a mapping that applies it to all columns."""
    return value if isinstance(value, Mapping) else {ALL_COLUMNS: value}


def _check_multiple_ids(names: list[str]) -> list[str]:
    if len(set(names)) < 2:
        raise ValueError("give pairs of different IDs, as in [[sub-01, sub-07]].")
    return names


type NonEmptyString = Annotated[str, Field(min_length=1)]
type StringList = Annotated[list[NonEmptyString], BeforeValidator(_wrap_string_in_list)]
type StringPair = Annotated[StringList, AfterValidator(_check_distinct_pair)]
type LevelList = Annotated[StringList, AfterValidator(_check_distinct_levels)]
# None requests automatic detection, and False disables it.
type StringOrFalse = Annotated[
    NonEmptyString | Literal[False] | None, BeforeValidator(_parse_false)
]


class _ConfigSection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Change(_ConfigSection):
    """The two sessions of a change analysis, whose maps are the second minus the first."""

    column: NonEmptyString | None  # if None, it is inferred from `values`
    values: StringPair

    @model_validator(mode="before")
    @classmethod
    def _parse_list_or_mapping(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return {"column": None, "values": value}
        if value.keys() == {"column", "values"}:  # the output of `model_dump`
            return value
        if len(value) != 1:
            raise ValueError("name one column, as in {session: [1, 2]}.")
        ((column, values),) = value.items()
        return {"column": column, "values": values}


class Analysis(_ConfigSection):
    """One entry of `analyses`: the tested term, nuisance covariates and row selection."""

    one_sample: bool = False
    phenotype: Annotated[
        NonEmptyString | list[NonEmptyString] | None, Field(validate_default=True)
    ] = None
    covariates: StringList
    contrast: LevelList | None = None
    subset: dict[NonEmptyString, StringList] = {}
    change: Change | None = None
    repeated: bool | None = None
    time: NonEmptyString | None = None
    primary: bool = True
    interaction: NonEmptyString | None = None
    interaction_contrast: LevelList | None = None
    replicates: NonEmptyString | None = None
    clusters: StringList = []
    cluster_p: float = DEFAULT_CLUSTER_P
    pages: Annotated[int, Field(ge=1, le=50)] = 3

    # Settings that `parse_partial_config` reported and replaced. Dependent checks are skipped.
    _invalid_settings = PrivateAttr(frozenset[str]())

    @property
    def cluster_options(self) -> ClusterOptions:
        return ClusterOptions(self.clusters, self.cluster_p)

    @property
    def is_repeated(self) -> bool:
        return bool(self.repeated or self.time)

    def has_invalid(self, *settings: str) -> bool:
        """Return whether `parse_partial_config` replaced any of the named `settings`."""
        return not self._invalid_settings.isdisjoint(settings)

    @field_validator("interaction_contrast")
    @classmethod
    def _check_interaction_is_set(cls, value: Any, info: ValidationInfo) -> Any:
        if value and not info.data.get("interaction", True):
            raise ValueError("it needs `interaction`.")
        return value

    @field_validator("repeated", "time")
    @classmethod
    def _check_repeated(cls, value: Any, info: ValidationInfo) -> Any:
        if value and info.data.get("change"):
            raise ValueError("it uses every scan, and `change` subtracts two. Remove one of them.")
        if value and info.data.get("repeated") is False:
            raise ValueError("it implies `repeated: true`. Remove `repeated: false`.")
        return value

    @field_validator("clusters")
    @classmethod
    def _check_clusters(cls, value: list[str]) -> list[str]:
        ClusterOptions(value)
        return value

    @field_validator("cluster_p")
    @classmethod
    def _check_cluster_p(cls, value: float, info: ValidationInfo) -> float:
        ClusterOptions(info.data.get("clusters", CLUSTER_METHODS), value)
        return value

    @field_validator("phenotype", "contrast", "interaction")
    @classmethod
    def _check_against_one_sample(cls, value: Any, info: ValidationInfo) -> Any:
        if info.data.get("one_sample") and value:
            raise ValueError("a one-sample analysis has none. To test one group, use subset.")
        if info.field_name == "phenotype" and info.data.get("one_sample") is False and not value:
            raise ValueError("it is missing.")
        return value or None


class Projection(_ConfigSection):
    """One entry of `projections`: a weight map or atlas regions, and any to subtract."""

    weights: NonEmptyString | None = None
    regions: StringList = []
    minus: StringList = []

    @model_validator(mode="after")
    def _check_weights_or_regions(self) -> Self:
        if bool(self.weights) == bool(self.regions):
            raise ValueError("give either `regions` or `weights`.")
        return self


class Measure(_ConfigSection):
    """The name and unit of the quantity in the surface maps."""

    name: NonEmptyString
    unit: NonEmptyString = "units"


THICKNESS = Measure(name="cortical thickness", unit="mm")


class Validation(_ConfigSection):
    """The `validation` section: the analysis and simulation sizes for the `validate` rule."""

    analysis: NonEmptyString | None = None
    cohorts: Annotated[int, Field(ge=20, le=100_000)] = 2000
    vertices: Annotated[int, Field(ge=100)] = 5000


class Config(_ConfigSection):
    """The validated config of a study."""

    participants: NonEmptyString | Annotated[list[NonEmptyString], Field(min_length=1)]
    id_column: NonEmptyString | None = None
    subject_column: StringOrFalse = None
    family_column: StringOrFalse = None
    unrelated: list[Annotated[StringList, AfterValidator(_check_multiple_ids)]] = []
    block_column: NonEmptyString | None = None
    variance_groups: NonEmptyString | None = None
    missing_values: Annotated[
        dict[NonEmptyString, StringList], BeforeValidator(_parse_missing_values)
    ] = {}
    exclude: StringList = []
    parcels: NonEmptyString | None = None
    parcel_columns: StringList = []
    measures: dict[str, dict[str, Any]] = {}
    surfaces: Annotated[NonEmptyString | None, Field(validate_default=True)] = None
    template: Literal["fsaverage5", "fsaverage6", "fsaverage"] | None = None
    sphere: NonEmptyString | None = None
    stack_subjects: NonEmptyString | None = None
    measure: Measure | None = None
    differences: bool = False
    hemisphere: Literal["left", "right", "both"] | None = None
    map: NonEmptyString | None = None
    smoothing: Annotated[float, Field(ge=0, le=MAX_FWHM)] = 0
    mesh: NonEmptyString | None = None
    mask: StringOrFalse = None
    atlas: NonEmptyString | None = None
    output_directory: NonEmptyString = "results"
    analyses: dict[str, Analysis]
    projections: dict[NonEmptyString, Projection] = {}
    resampling: NonEmptyString = "flip"
    resamples: int = DEFAULT_RESAMPLES
    seed: int = DEFAULT_SEED
    alpha: Annotated[float, Field(allow_inf_nan=False)] = DEFAULT_ALPHA
    thresholds: Thresholds = Thresholds()
    figures: FigureOptions = FigureOptions()
    mgh_maps: bool = False
    validation: Validation = Validation()

    @property
    def inference(self) -> InferenceOptions:
        return InferenceOptions(**{name: getattr(self, name) for name in INFERENCE_KEYS})

    @property
    def path_pattern(self) -> str:
        """The setting that locates the maps: `parcels` or `surfaces`."""
        pattern = self.parcels or self.surfaces
        assert pattern
        return pattern

    @property
    def has_parcel_images(self) -> bool:
        """Whether `parcels` names CIFTI files, and not tables."""
        return (self.parcels or "").lower().endswith((".nii", ".nii.gz"))

    @field_validator("surfaces")
    @classmethod
    def _check_one_input(cls, value: Any, info: ValidationInfo) -> Any:
        has_measures = info.data.get("measures", True)
        if (
            not has_measures
            and "parcels" in info.data
            and bool(value) == bool(info.data["parcels"])
        ):
            raise ValueError("set either `surfaces` or `parcels`, and not both.")
        return value

    @field_validator("resampling", "resamples", "seed", "alpha")
    @classmethod
    def _check_inference_setting(cls, value: Any, info: ValidationInfo) -> Any:
        """Validate one setting with permissive values for the others, to report each separately."""
        permissive_values: dict[str, Any] = {"resamples": MAX_RESAMPLES, "alpha": 0.5}
        if info.field_name != "resamples" or value > MAX_RESAMPLES:
            InferenceOptions(**permissive_values | {str(info.field_name): value})
        return value

    @field_validator("sphere")
    @classmethod
    def _check_template_is_set(cls, value: Any, info: ValidationInfo) -> Any:
        if value and not (info.data.get("template", True) or info.data.get("measures", True)):
            raise ValueError("it needs `template`, such as `template: fsaverage5`.")
        return value

    @field_validator("thresholds", "figures", mode="before")
    @classmethod
    def _wrap_list_settings(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        return {
            key: _wrap_string_in_list(entry) if key in _LIST_SETTINGS else entry
            for key, entry in value.items()
        }

    @field_validator("measure", mode="before")
    @classmethod
    def _parse_measure(cls, value: Any) -> Any:
        measure = {"name": value} if isinstance(value, str) else value
        if isinstance(measure, Mapping) and str(measure.get("name")).casefold() in THICKNESS_NAMES:
            return {"unit": THICKNESS.unit, **measure}
        return measure

    @field_validator("map", mode="before")
    @classmethod
    def _convert_map_number(cls, value: Any) -> Any:
        return str(value) if isinstance(value, int) else value


_SECTIONS: dict[str, type] = {
    "": Config,
    "analyses": Analysis,
    "projections": Projection,
    "measure": Measure,
    "thresholds": Thresholds,
    "figures": FigureOptions,
    "validation": Validation,
}


def parse_config(settings: Mapping[str, Any]) -> Config:
    """Validate the raw YAML `settings`, and return the typed config.

    Raises
    ------
    InputError
        With one message per invalid setting.
    """
    errors = ErrorCollector()
    config = parse_partial_config(settings, errors)
    errors.raise_errors()
    assert config
    return config


def parse_partial_config(settings: Mapping[str, Any], errors: ErrorCollector) -> Config | None:
    """Validate the raw YAML `settings`, adding each error to `errors` instead of raising it.

    Returns
    -------
    config : Config or None
        The config with invalid settings removed or replaced, for further checks. None if
        a setting that locates the files is invalid, or if the replacements do not make it valid.
    """
    config, invalid_paths = _validate_partially(settings, errors)
    if config is None:
        return None
    if settings.get("analyses") == {}:
        errors.add_error(f"The setting analyses is empty. {MISSING_SETTING_ADVICE['analyses']}")
    if not invalid_paths & {("resampling",), ("resamples",), ("alpha",)}:
        with errors.collect_errors():
            check_resampling(config.resamples, config.seed, config.alpha)
    if ("resampling",) not in invalid_paths:
        with errors.collect_errors():
            InferenceOptions(resampling=config.resampling).check_design(
                families=bool(config.family_column),
                blocks=bool(config.block_column),
                one_sample=any(analysis.one_sample for analysis in config.analyses.values()),
                whitened=bool(config.variance_groups)
                or any(analysis.is_repeated for analysis in config.analyses.values()),
            )
    if not config.measures:  # otherwise each measure's config is checked
        check_parcel_settings(config, errors)
    _check_analysis_names(list(config.analyses), errors)
    _check_projections(list(config.projections), errors)
    for name, analysis in config.analyses.items():
        analysis._invalid_settings = frozenset(
            path[2] for path in invalid_paths if path[:-1] == ("analyses", name)
        )
        is_unknown = analysis.has_invalid("change") or ("differences",) in invalid_paths
        is_unknown |= bool(config.measures)
        if analysis.one_sample and not (analysis.change or config.differences or is_unknown):
            errors.add_error(
                f"Analysis {name}: one_sample tests the maps against zero, which thickness never "
                "is. Set `change`, or `differences: true` if the files are differences already."
            )
    validated_name, declared_analyses = config.validation.analysis, settings.get("analyses")
    if (
        validated_name
        and isinstance(declared_analyses, Mapping)
        and validated_name not in declared_analyses
    ):
        errors.add_error(
            f"The setting validation.analysis names an unknown analysis, {validated_name!r}. "
            + suggest_name(validated_name, config.analyses)
        )
    file_settings = "participants", "measures", "surfaces", "parcels", "template", "sphere"
    return None if invalid_paths & {(name,) for name in file_settings} else config


def _validate_partially(
    settings: Mapping[str, Any], errors: ErrorCollector
) -> tuple[Config | None, set[tuple[str, ...]]]:
    """Return the config with each invalid setting replaced, and the paths of those settings."""
    valid_settings = copy_settings(settings)
    invalid_paths: set[tuple[str, ...]] = set()
    for attempt in range(_MAX_VALIDATION_ATTEMPTS):
        try:
            return Config.model_validate(valid_settings), invalid_paths
        except ValidationError as validation_error:
            for error in validation_error.errors():
                if attempt == 0:  # later errors follow from the replacements
                    errors.add_error(format_validation_error(error, _SECTIONS))
                invalid_paths.add(replace_invalid_setting(valid_settings, error))
    return None, invalid_paths


def _check_projections(names: list[str], errors: ErrorCollector) -> None:
    with errors.collect_errors():
        check_limit("projections", len(names), MAX_PROJECTIONS)
    for name in names:
        if name.casefold() in ("left", "right", "left minus right"):
            errors.add_error(f"The projection name {name!r} is reserved. Use another name.")


def _check_analysis_names(names: list[str], errors: ErrorCollector) -> None:
    """Check that each name is a valid directory name, and unique when letter case is ignored."""
    reserved_names = {"qc"}
    for name in names:
        if not re.fullmatch(ANALYSIS_NAME_PATTERN, name):
            errors.add_error(
                f"The analysis name {name!r} is not a valid directory name. "
                "Use up to 60 letters, digits, _ and -."
            )
        elif name.casefold() in reserved_names:
            errors.add_error(f"The analysis name {name!r} is taken by another results directory.")
        reserved_names.add(name.casefold())
