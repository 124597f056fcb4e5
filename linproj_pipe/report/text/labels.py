"""The phrases that name what an analysis measures and compares."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from linproj_pipe.design.description_schema import (
    MAIN_EFFECT,
    FactorDescription,
    ModelDescription,
    list_factors,
)
from linproj_pipe.io.tsv_json import Row
from linproj_pipe.report.text.formatting import format_count, join_words
from linproj_pipe.results.schema import Summary
from linproj_pipe.stats.options import THICKNESS_NAMES
from linproj_pipe.surface.parcel_space import Parcel
from linproj_pipe.utils.errors import format_list
from linproj_pipe.utils.vocabulary import PARCELS, VOCABULARIES, Vocabulary

_MAX_LISTED_LEVELS = 5
THRESHOLD_NAMES = {
    "fwer": "the family-wise threshold",
    "fdr": "the false discovery rate",
    "support": "the support level",
    "universal": "the universal level",
    "polynomial": "the polynomial-tail level",
    "extent": "the test of cluster extent",
    "mass": "the test of cluster mass",
    "tfce": "the TFCE test",
}


@dataclass(frozen=True)
class AnalysisLabels:
    """The phrases that describe the analysis whose model.json is `model`."""

    model: ModelDescription

    @property
    def vocabulary(self) -> Vocabulary:
        return VOCABULARIES[self.model["features"]]

    @property
    def is_one_sample(self) -> bool:
        return self.model["phenotype"] is None

    @property
    def is_whitened(self) -> bool:
        model = self.model
        return bool(model["repeated"] or model["variance_groups"] or model["tested_groups"])

    @property
    def is_joint(self) -> bool:
        return self.model["is_joint"]

    @property
    def claim(self) -> str:
        """The alternative hypothesis as a predicate of the maps, such as "is related to age"."""
        model = self.model
        if model["phenotype"] is None:
            return "differs from zero"
        if model["omnibus"]:
            return f"is related to {self.tested_term}"
        if self.is_joint and model["contrast"]:
            return f"differs among the {len(model['contrast'])} groups of {model['phenotype']}"
        return f"is related to {self.tested_phrase}"

    def describe_term(self, text: str) -> str:
        """Put a tested or fitted term into words."""
        return self.model["phrases"].get(text, text)

    @property
    def tested_phrase(self) -> str:
        """The tested term in words, without its levels."""
        phrases = [self.describe_term(x["phenotype"]) for x in list_factors(self.model)]
        return "the interaction of " * (len(phrases) > 1) + " and ".join(phrases)

    @property
    def adjustment(self) -> str:
        """The covariates in words, as in "adjusted for age and sex"."""
        prefix = f"{MAIN_EFFECT}, "
        phrases = [
            self.describe_term(term)
            + f" ({coding.removeprefix(prefix)})" * coding.startswith(prefix)
            for term, coding in self.model["covariates"].items()
        ]
        return f"adjusted for {join_words(phrases)}" if phrases else "with no covariates"

    @property
    def z_legend(self) -> str:
        """A sentence that explains the colours of the z map."""
        if self.is_joint:
            return (
                f"z combines {format_count(self.model['n_tested_columns'], 'tested column')}, and "
                "has no sign. Darker is stronger evidence."
            )
        return f"Red is {self.describe_direction(True)}; blue is the opposite."

    @property
    def map_name(self) -> str:
        """The analysed maps as a noun phrase, such as "the change in cortical thickness"."""
        name = self.model["measure"]["name"]
        if self.model["change"]:
            return f"the change in {name}"
        return f"the difference in {name}" if self.model["differences"] else str(name)

    @property
    def structure_name(self) -> str:
        """The analysed structure, such as "cortex" or "left hemisphere"."""
        return (
            f"{self.model['hemisphere']} hemisphere"
            if self.model["hemisphere"]
            else str(self.model["structure"])
        )

    @property
    def tested_term(self) -> str:
        if self.is_one_sample:
            return f"{self.session_contrast or 'The differences'}, against zero"
        return " × ".join(map(_format_factor, list_factors(self.model)))

    @property
    def comparison(self) -> str:
        """The subtracted groups, such as "patient − control". Empty if there are none."""
        contrasts = filter(None, (factor["contrast"] for factor in list_factors(self.model)))
        return " × ".join(f"{levels[1]} − {levels[0]}" for levels in contrasts)

    @property
    def session_contrast(self) -> str | None:
        """The subtracted sessions, such as "session 2 − 1", or None if `change` is not set."""
        change = self.model["change"]
        return f"{self.model['change_column']} {change[1]} − {change[0]}" if change else None

    def describe_direction(self, is_positive: bool) -> str:
        """Describe an effect of the given sign, as in "thinner cortex with higher age"."""
        name, index = self.model["measure"]["name"], 0 if is_positive else 1
        sign = ("positive", "negative")[index]
        is_thickness = name.casefold() in THICKNESS_NAMES and self.model["structure"] == "cortex"
        if factors := self.model["interaction"]:
            effect = "difference by" if factors[0]["contrast"] else "slope on"
            phrase = f"{effect} {_format_factor(factors[0])}"
            return f"a more {sign} {phrase} {_describe_comparison(factors[1])}"
        phrase = f"{('higher', 'lower')[index]} {name}"
        if is_thickness:
            phrase = ("thicker cortex", "thinner cortex")[index]
        if self.model["differences"]:
            phrase = f"a {sign} difference" if self.is_one_sample else f"a more {sign} difference"
        # The sessions may be in either temporal order, so avoid "thinning" and "increase".
        if change := self.model["change"]:
            column = self.model["change_column"]
            if self.is_one_sample:
                phrase = (
                    f"a {('higher', 'lower')[index]} value" if self.model["differences"] else phrase
                )
                return f"{phrase} at {column} {change[1]} than at {column} {change[0]}"
            phrase = f"a more {sign} difference in {name} ({self.session_contrast})"
        if self.is_one_sample:
            return phrase
        return f"{phrase} {_describe_comparison(list_factors(self.model)[0])}"

    def describe_signed_weights(self, row: Row) -> str | None:
        """Describe the sign of a row of projections.tsv, if it has negative weights."""
        fraction, effect = row["negative_weight_fraction"], row["mean_effect"]
        if not fraction or not effect:
            return None
        if fraction == 1:
            return f"Its weights are negative: this area has {self.describe_direction(effect < 0)}."
        return (
            f"This sign means {self.describe_direction(effect > 0)} in the part that is added, or "
            "the opposite in the part that is subtracted."
        )

    def describe_cohort(self, summary: Summary, min_subjects: int | None = None) -> str:
        """State the number of subjects, and of scans and families if those differ from it.

        A `min_subjects` below that number makes it a range, as for the phenotypes of a screen.
        """
        n_subjects, n_families = summary["n_subjects"], summary["n_families"]
        text = format_count(n_subjects, "subject")
        is_range = min_subjects is not None and min_subjects < n_subjects
        text, bound = (f"{min_subjects:,} to {text}", "up to ") if is_range else (text, "")
        if summary["n_scans"] > n_subjects and not self.model["change"]:
            text = f"{bound}{summary['n_scans']:,} scans of {text}"
        if n_families and n_families < n_subjects:
            text = f"{text} from {n_families:,} families"
        return text

    @property
    def unit(self) -> str:
        return str(self.model["measure"]["unit"])

    @property
    def effect_unit(self) -> str:
        """The unit of the slope, such as "mm per year". Groups add nothing to the map's unit."""
        names = [
            factor["phenotype"] for factor in list_factors(self.model) if not factor["contrast"]
        ]
        return " per ".join([self.unit, *map(self._describe_unit, names)])

    @property
    def effect_name(self) -> str:
        if factors := self.model["interaction"]:
            n_grouped = sum(bool(factor["contrast"]) for factor in factors)
            return ("slope", "difference in slope", "difference in differences")[n_grouped]
        return "mean" if self.is_one_sample else "difference" if self.model["contrast"] else "slope"

    @property
    def effect_title(self) -> str:
        """The title of a column or colour bar, such as "Slope (mm per year)"."""
        return f"{capitalize_first(self.effect_name)} ({self.effect_unit})"

    def _describe_unit(self, name: str) -> str:
        """Name the unit of a tested variable. Only the name of `time` is trusted to state it."""
        name = re.sub(r"^within\(`?([^`()]+)`?\)$", r"\1", name)
        is_time = name.casefold() == (self.model["time"] or "").casefold()
        units = re.findall(r"(?<![a-z])(year|month|week|day)s?(?![a-z])", name.casefold())
        is_plain = re.fullmatch(r"[\w ]+", name)
        return str(units[0]) if is_time and is_plain and len(units) == 1 else f"unit of {name}"

    @property
    def effect_size_name(self) -> str:
        """The name of z/√m, which is not a correlation in a one-sample test."""
        return "standardised mean" if self.is_one_sample else "mean correlation"


def describe_variable(name: str) -> str:
    """Put within(x) and between(x) into words, and leave any other name as it is."""
    return re.sub(r"^(within|between)\(`?([^`()]+)`?\)$", r"\2 \1 subjects", name)


def _format_factor(factor: FactorDescription) -> str:
    name, contrast = factor["phenotype"], factor["contrast"]
    if contrast and len(contrast) > 2:
        return f"{name} ({format_list(contrast, _MAX_LISTED_LEVELS)})"
    return f"{name} ({contrast[1]} − {contrast[0]})" if contrast else str(name)


def _describe_comparison(factor: FactorDescription) -> str:
    if not factor["contrast"]:
        return f"with higher {describe_variable(factor['phenotype'])}"
    reference, other = levels = factor["contrast"]
    # A level such as "1", "F" or "yes" is unclear without the name of its column.
    if all(
        len(level) > 2 and level[0].isalpha() and level.casefold() not in ("yes", "true")
        for level in levels
    ):
        return f"in {other} than in {reference}"
    return f"where {factor['phenotype']} is {other} than where it is {reference}"


def describe_excluded_features(counts: Mapping[str, int], vocabulary: Vocabulary) -> str:
    """List the counts of `serialise_excluded_counts` that are not zero, with their reasons."""
    reasons = {
        "outside_mask": "missing in many scans" if vocabulary is PARCELS else "outside the mask",
        "no_data": "with no data",
        "incomplete": "zero or missing in some subjects",
        "constant": "constant",
    }
    return ", ".join(f"{counts[x]:,} {reasons[x]}" for x in reasons if counts[x]) or "none"


def format_region_name(row: Row) -> str:
    """Return the hemisphere and region of a table row, as in "left cuneus"."""
    return str(Parcel(row["hemisphere"], row.get("parcel") or row["region"]))


def format_cluster_name(level: str, number: float) -> str:
    """Name a cluster by the `level` and `cluster` of its row, as in "mass 2"."""
    titles = {"fwer": "family-wise", "fdr": "FDR", "tfce": "TFCE"}
    return f"{titles.get(level, level)} {number:.0f}"


def capitalize_first(text: str) -> str:
    """Capitalise the first character. Unlike `str.capitalize`, keep the case of the others."""
    return text[:1].upper() + text[1:]
