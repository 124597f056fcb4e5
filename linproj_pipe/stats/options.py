"""The options of inference, validated identically for the workflow and for `analyse`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from linproj_pipe.utils.errors import InputError, suggest_name
from linproj_pipe.utils.limits import (
    DEFAULT_ALPHA,
    DEFAULT_RESAMPLES,
    DEFAULT_SEED,
    check_resampling,
)

THRESHOLD_NAMES = "fwer", "fdr", "support", "universal", "polynomial"
OPERATORS = "hard", "soft", "scad"
CLUSTER_METHODS = "extent", "mass", "tfce"
DEFAULT_CLUSTER_P = 0.001
THICKNESS_NAMES = "cortical thickness", "thickness"
SMOOTHING_MASK_ERROR = (
    "Smoothing with `differences` needs a `mask` of the cortex. Zero is a valid value in "
    "difference maps, so the medial wall would be smoothed into the adjacent vertices."
)


def _parse_choice(choices: Sequence[str], setting_name: str, value: object) -> str:
    """Return `value` case-folded, or raise InputError if it is not in `choices`."""
    if (choice := str(value).casefold()) not in choices:
        raise InputError(f"{setting_name} can't be {value!r}. {suggest_name(choice, choices)}")
    return choice


def parse_choices(
    choices: Sequence[str], setting_name: str, values: Sequence[str]
) -> tuple[str, ...]:
    """Parse one value or several, and return them without duplicates in the order of `choices`."""
    items = [values] if isinstance(values, str) or not isinstance(values, Iterable) else values
    selected = {_parse_choice(choices, setting_name, item) for item in items}
    return tuple(choice for choice in choices if choice in selected)


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """The thresholded maps to compute: one per combination of threshold and operator.

    Attributes
    ----------
    levels : str or sequence of str
        The thresholds: any of "fwer", "fdr", "support", "universal" and "polynomial".
    operators : str or sequence of str
        Any of "hard", "soft" and "scad".
    fdr_method : {"bh", "by"}
        Benjamini–Hochberg or Benjamini–Yekutieli. It applies to every q map.
    universal_c : float
        c in the universal threshold c√(log V), between √2 and 100.
    polynomial_m, polynomial_gamma : float or None
        M and γ in the polynomial threshold M·V^(1/(2(1+γ))), which requires both.

    Raises
    ------
    InputError
        If a value is invalid, or a constant is set for a threshold that is not in `levels`.
    """

    levels: Sequence[str] = THRESHOLD_NAMES[:3]
    operators: Sequence[str] = OPERATORS
    fdr_method: str = "bh"
    universal_c: float = 1.5
    polynomial_m: float | None = None
    polynomial_gamma: float | None = None

    def __post_init__(self) -> None:
        for name, choices in (("levels", THRESHOLD_NAMES), ("operators", OPERATORS)):
            if not (selected := parse_choices(choices, name, getattr(self, name))):
                raise InputError(f"{name} is empty. {suggest_name('', choices)}")
            object.__setattr__(self, name, selected)
        fdr_method = _parse_choice(("bh", "by"), "fdr_method", self.fdr_method)
        object.__setattr__(self, "fdr_method", fdr_method)
        if not math.sqrt(2) < self.universal_c < 100:
            raise InputError(f"universal_c must be between √2 and 100, not {self.universal_c}.")
        constants = self.polynomial_m, self.polynomial_gamma
        if "polynomial" in self.levels:
            if not all(constant and 0 < constant < 1e6 for constant in constants):
                raise InputError(
                    "the polynomial threshold needs polynomial_m and polynomial_gamma, "
                    "each above 0 and below 1,000,000."
                )
        elif constants != (None, None):
            raise InputError("polynomial_m and polynomial_gamma need polynomial among the levels.")
        if self.universal_c != Thresholds.universal_c and "universal" not in self.levels:
            raise InputError("universal_c needs universal among the levels.")


@dataclass(frozen=True)
class ClusterOptions:
    """The cluster tests to run.

    Attributes
    ----------
    methods : str or sequence of str
        Any of "extent", "mass" and "tfce". Users set it as `clusters`.
    forming_p : float
        The cluster-forming threshold of "extent" and "mass", as a two-sided p of the OLS t.
        Users set it as `cluster_p`.

    Raises
    ------
    InputError
        If a value is invalid, or `forming_p` is set and no method uses it.
    """

    methods: Sequence[str] = ()
    forming_p: float = DEFAULT_CLUSTER_P

    def __post_init__(self) -> None:
        methods = parse_choices(CLUSTER_METHODS, "clusters", self.methods)
        object.__setattr__(self, "methods", methods)
        if not 1e-12 <= self.forming_p <= 0.1:
            raise InputError(f"cluster_p must be between 1e-12 and 0.1, not {self.forming_p}.")
        if self.forming_p != DEFAULT_CLUSTER_P and not {"extent", "mass"} & set(self.methods):
            raise InputError("cluster_p needs extent or mass in `clusters`.")


@dataclass(frozen=True, kw_only=True)
class InferenceOptions:
    """The options of resampling and thresholding.

    Attributes
    ----------
    resamples : int
        The number of null draws.
    seed : int
        The seed of the null draws.
    alpha : float
        α, the error rate of tests, thresholds and intervals.
    resampling : {"flip", "permutation"}
        The wild bootstrap by sign flips, or permutation of the phenotype's residuals.
    thresholds : Thresholds

    Raises
    ------
    InputError
        If a value is invalid, or `resamples` is too small for any p to reach `alpha`.
    """

    resamples: int = DEFAULT_RESAMPLES
    seed: int = DEFAULT_SEED
    alpha: float = DEFAULT_ALPHA
    resampling: str = "flip"
    thresholds: Thresholds = field(default_factory=Thresholds)

    def __post_init__(self) -> None:
        check_resampling(self.resamples, self.seed, self.alpha)
        method = _parse_choice(("flip", "permutation"), "resampling", self.resampling)
        object.__setattr__(self, "resampling", method)

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Build the options from field values, with "thresholds" as a nested mapping."""
        return cls(**{**values, "thresholds": Thresholds(**values["thresholds"])})

    @property
    def uses_permutation(self) -> bool:
        return self.resampling == "permutation"

    def check_design(
        self, *, families: bool, blocks: bool, one_sample: bool, whitened: bool
    ) -> None:
        """Check that the resampling method is valid under the design's null hypothesis.

        Parameters
        ----------
        families, blocks, one_sample, whitened : bool
            Whether the design has related subjects, has permutation blocks, tests the intercept,
            and has repeated scans or variance groups.

        Raises
        ------
        InputError
            For blocks with sign flips, and for permutation with any of the others.
        """
        if blocks and not self.uses_permutation:
            raise InputError(
                "Blocks restrict permutations, and sign flips need none. Set `resampling` to "
                "permutation, or remove the blocks. In both cases, include site in the covariates."
            )
        if self.uses_permutation and families:
            raise InputError(
                "Permutation would break families apart, and give p-values that are too small. "
                "Set `resampling` to flip, which resamples each family as one unit."
            )
        if self.uses_permutation and whitened:
            raise InputError(
                "Permutation assumes exchangeable rows, which repeated scans and variance groups "
                "are not. Set `resampling` to flip."
            )
        if self.uses_permutation and one_sample:
            raise InputError(
                "A one-sample analysis has nothing to permute. Set `resampling` to flip."
            )
