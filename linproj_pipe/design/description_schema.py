"""Schema of model.json, which describes the model of an analysis without identifying subjects."""

from typing import TypedDict

# Prefix of the coding of a covariate that is a main effect of the tested interaction.
MAIN_EFFECT = "main effect"


class FactorDescription(TypedDict):
    """One tested variable: the phenotype, or either variable of an interaction."""

    phenotype: str
    contrast: list[str] | None  # reference level first
    group_sizes: list[int] | None


class TermDescription(TypedDict):
    """The tested term's contrast or interaction. A key that does not apply is None."""

    contrast: list[str] | None
    group_sizes: list[int] | None
    interaction: list[FactorDescription] | None
    smallest_group: int | None  # size of the smallest cell of an interaction


class RowDescription(TypedDict):
    """The sample size, the row selection settings and the exclusion counts."""

    n_subjects: int
    n_scans: int
    subset: dict[str, list[str]]
    change: list[str] | None
    change_column: str | None
    family_column: str | None
    rows_left_out: dict[str, int]  # row count by exclusion reason


class DesignDescription(TermDescription, RowDescription):
    """The keys of model.json that the table and the config determine."""

    phenotype: str | None  # None for the one-sample test
    n_tested_columns: int
    is_joint: bool  # whether the term is a matrix, whose statistics have no sign
    curve_variable: str | None  # the column on which a tested curve is evaluated
    omnibus: str | None  # for a pairwise contrast, the analysis of all its groups
    screen: str | None
    covariates: dict[str, str]  # coding by fitted term
    phrases: dict[str, str]  # each tested or fitted term in words, by its text
    smoothing: float
    differences: bool
    block_column: str | None
    primary: bool
    repeated: bool
    time: str | None
    variance_groups: str | None
    tested_groups: list[str] | None  # the labels of `Term.group_indices`
    notes: list[str]  # for `check` and the top of the report


class MeasureDescription(TypedDict):
    """The name and unit of the quantity in the surface maps."""

    name: str
    unit: str


class AnatomyDescription(TypedDict):
    """The names of the template, mask and atlas. Each is None if it is absent or unknown."""

    template: str | None  # for parcels, the template on which they are drawn
    mask: str | None
    atlas: str | None
    coordinates: str | None  # the surface and space of the clusters' coordinates
    file_smoothing: float | None  # the FWHM in mm that the files' name states


class ModelDescription(DesignDescription):
    """The complete contents of model.json."""

    parent: str | None  # with several measures, the analysis that this is one measure of
    measure_name: str | None  # the key in `measures`
    replicates: str | None  # the name of the replicated analysis
    hemisphere: str | None  # None unless only one is analysed
    measure: MeasureDescription
    features: str  # "vertices" or "parcels"
    structure: str  # "cortex", or else "surface" or "parcellation"
    is_rescaled: bool  # whether areas and distances are those of a typical brain
    template: str | None  # the template that native-space maps were resampled to
    conserves_total: bool  # whether resampling divided amounts instead of averaging
    anatomy: AnatomyDescription


def list_factors(model: DesignDescription) -> list[FactorDescription]:
    """List both variables of an interaction, or the phenotype, or none for a one-sample test."""
    if model["phenotype"] is None:
        return []
    return model["interaction"] or [
        FactorDescription(
            phenotype=model["phenotype"],
            contrast=model["contrast"],
            group_sizes=model["group_sizes"],
        )
    ]


def format_result_name(name: str, measure_name: str | None) -> str:
    """Return the name of the analysis `name` of one measure, which is that of its directory."""
    return f"{name}-{measure_name}" if measure_name else name


def get_test_set(name: str, model: DesignDescription) -> str | None:
    """Return the key of the tests across which the analysis `name` is adjusted by Holm's method.

    It is None for the primary single analyses. A sensitivity analysis is alone in its set. The
    pairwise contrasts of one analysis are a set.
    """
    if model["omnibus"]:
        return f"{model['omnibus']}/pairs"
    return model["screen"] or (None if model["primary"] else name)
