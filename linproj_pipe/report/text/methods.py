"""The methods section for a paper, generated from the analyses that ran."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from linproj_pipe.report.text.data_methods import (
    describe_exclusions,
    describe_maps,
    describe_models,
    describe_scope,
    describe_weighting,
    group_names,
)
from linproj_pipe.report.text.effect_methods import (
    describe_effect_sizes,
    describe_measures,
    describe_replications,
)
from linproj_pipe.report.text.formatting import (
    format_count,
    format_exact_percent,
    format_number,
    join_words,
)
from linproj_pipe.report.text.labels import AnalysisLabels
from linproj_pipe.report.text.references import HCP_ACKNOWLEDGEMENT, REFERENCES
from linproj_pipe.results.outputs import AnalysisOutputs
from linproj_pipe.results.summary_rows import SummaryRow
from linproj_pipe.utils.vocabulary import PARCELS


@dataclass
class MethodsText:
    """The methods section of the report, and of methods.txt.

    Attributes
    ----------
    analyses : sequence of AnalysisOutputs
        The analyses that are reported in detail.
    rows : sequence of SummaryRow
        Every analysis, in the order of `sort_rows` and with adjusted p-values.
    versions : mapping of str to str
        The software versions, from `get_versions`.
    paragraphs : list of str
        The generated text, without the references.
    """

    analyses: Sequence[AnalysisOutputs]
    rows: Sequence[SummaryRow]
    versions: Mapping[str, str]
    paragraphs: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self._settings = self.analyses[0].summary["settings"]
        self._nouns = AnalysisLabels(self.analyses[0].model).vocabulary
        paragraph_sentences = (
            self._describe_data(),
            self._describe_models(),
            self._describe_global_test(),
            self._describe_estimates(),
            describe_effect_sizes(self.analyses),
            describe_replications(self.analyses),
            self._describe_joint_tests(),
            self._describe_cluster_tests(),
        )
        self.paragraphs = [
            text for sentences in paragraph_sentences if (text := " ".join(sentences))
        ]

    @property
    def references(self) -> list[str]:
        """The references that `paragraphs` cite."""
        body = " ".join(self.paragraphs)
        return [reference for citation, reference in REFERENCES.items() if citation in body]

    @property
    def text(self) -> str:
        thanks = ["Acknowledgements", self.acknowledgement] if self.acknowledgement else []
        return "\n\n".join([*self.paragraphs, *thanks, "References", *self.references]) + "\n"

    @property
    def acknowledgement(self) -> str | None:
        """The wording that HCP's terms require, if its surfaces or atlas were used."""
        names = {row.model["anatomy"]["template"] or "" for row in self.rows}
        names |= {row.model["anatomy"]["atlas"] or "" for row in self.rows}
        return HCP_ACKNOWLEDGEMENT if any(x.startswith(("fs_LR", "HCP")) for x in names) else None

    def _describe_data(self) -> Iterator[str]:
        measures = join_words([*{row.model["measure"]["name"]: None for row in self.rows}])
        yield (
            f"We analysed {measures} with linproj-pipe {self.versions['linproj-pipe']}, which "
            "builds on the method of linear projections (Azriel and Schwartzman, 2020)."
        )
        yield from describe_maps(self.rows, bool(self.analyses[0].read_table("regions")))

    def _describe_models(self) -> Iterator[str]:
        yield from describe_models(self.rows)
        yield from describe_exclusions(self.rows)
        yield from describe_weighting(self.rows)
        is_one_sample = {row.summary["one_sample"] for row in self.rows}
        if False in is_one_sample:
            yield self._nouns.translate_text(
                "At each vertex, z was the partial correlation of the measure with the tested "
                "term, given the covariates, times the square root of the residual degrees of "
                "freedom."
            )
        if True in is_one_sample:
            yield self._nouns.translate_text(
                "In a test against zero, z at each vertex was the sum of the adjusted values over "
                "the root of their sum of squares, scaled to the residual degrees of freedom."
            )

    @property
    def _screen_groups(self) -> list[list[SummaryRow]]:
        return [[*group] for name, group in groupby(self.rows, lambda row: row.screen) if name]

    def _describe_joint_tests(self) -> Iterator[str]:
        joint_names = {
            row.screen or row.model["omnibus"] or row.test_name: None
            for row in self.rows
            if row.model["is_joint"]
        }
        if joint_names:
            yield (
                f"In {join_words([*joint_names])}, several columns were tested jointly. They were "
                "orthonormalised in the data and in each draw, and z was the root of their summed "
                "squares, which has no sign. "
                f"The {self._nouns.singular}-wise Wald test used Hotelling's "
                "approximation (Pustejovsky and Tipton, 2018), with p bounded below by the t tail "
                "of the least precisely estimated contrast."
            )
        if names := {
            row.screen or row.test_name: None for row in self.rows if row.summary["uses_score_test"]
        }:
            yield (
                f"In {join_words([*names])}, that contrast rested on few subjects, so the test was "
                "combined with the robust score test by Bonferroni's method."
            )
        if omnibus_names := {
            row.model["omnibus"]: None for row in self.rows if row.model["omnibus"]
        }:
            yield (
                f"In {join_words([*omnibus_names])}, each pair of groups was then contrasted in "
                "the model of all groups. The pairs' global p-values were adjusted among "
                "themselves (Holm, 1979), and raised to at least that of the omnibus test."
            )

    def _describe_cluster_tests(self) -> Iterator[str]:
        names_by_test = group_names(
            (sentence, analysis.model["screen"] or analysis.model["parent"] or analysis.name)
            for analysis in self.analyses
            if not analysis.model["omnibus"]
            for sentence in _describe_cluster_methods(analysis)
        )
        for sentence, names in names_by_test.items():
            yield f"In {describe_scope(names, self.rows)}, {sentence}"

    def _describe_global_test(self) -> Iterator[str]:
        settings, model = self._settings, self.analyses[0].model
        yield self._nouns.translate_text(
            "The global null hypothesis, of no effect at any vertex, was tested by a Cauchy "
            "combination (Liu and Xie, 2020) of four statistics, fixed in advance: the squared "
            "length of the z map along the first two eigenvectors of the vertices' correlation "
            "matrix, a weighted sum of squares over all eigenvectors, the largest score on any "
            "one eigenvector, and the largest absolute z."
        )
        resampling = (
            "multiplied the residuals of the tested term on the covariates, adjusted for leverage, "
            "by random signs"
        )
        if settings["resampling"] == "permutation":
            resampling = "permuted the residuals of the tested term on the covariates"
            if model["block_column"]:
                resampling += f" within levels of {model['block_column']}"
        elif any(analysis.summary["n_families"] for analysis in self.analyses):
            resampling += ", one for all scans of a subject or family"
        yield (
            f"Its p-value came from {settings['resamples']:,} null draws (seed "
            f"{settings['seed']}). Each draw {resampling}, and removed the covariates again, while "
            "the maps stayed fixed. That is PALM's Dekker method (Dekker et al., 2007; Winkler et "
            f"al., 2014). Tests were two-sided, at α = {settings['alpha']:g}."
        )
        is_primary = {
            row.test_name: row.model["primary"]
            for row in self.rows
            if not (row.screen or row.model["omnibus"])
        }
        secondary_names = [name for name in is_primary if not is_primary[name]]
        yield from describe_measures(self.rows)
        if (n_tests := len(is_primary) - len(secondary_names)) > 1:
            noun = "primary analyses" if secondary_names else "analyses"
            yield f"We adjusted p across the {n_tests:,} {noun} (Holm, 1979)."
        if secondary_names:
            yield f"Sensitivity analyses ({join_words(secondary_names)}) were not adjusted."
        for screen_rows in self._screen_groups:
            resample_counts = {row.summary["settings"]["resamples"] for row in screen_rows}
            early_stopping = (
                ", or fewer where p was clearly large at a fixed stage (a rule that resembles that "
                "of Besag and Clifford, 1991)"
            )
            noun = "test" if screen_rows[0].model["measure_name"] else "phenotype"
            yield (
                f"The screen of {format_count(len(screen_rows), noun)} had "
                f"{max(resample_counts):,} draws"
                f"{early_stopping if len(resample_counts) > 1 else ''}, and p was adjusted across "
                "it (Holm, 1979)."
            )

    def _describe_estimates(self) -> Iterator[str]:
        settings, thresholds = self._settings, self._settings["thresholds"]
        n_regions = len(self.analyses[0].read_table("regions"))
        scope = f"the {AnalysisLabels(self.analyses[0].model).structure_name}"
        regions = "parcels" if self._nouns is PARCELS else "regions"
        scope += f" and over each of {n_regions:,} {regions}" if n_regions else ""
        size_names = sorted(
            {
                AnalysisLabels(analysis.model).effect_size_name
                for analysis in self.analyses
                if not analysis.model["is_joint"]
            }
        )
        if size_names:
            yield (
                f"The effect was summarised as the {' or '.join(size_names)} over {scope}, with "
                f"{format_exact_percent(1 - settings['alpha'])} intervals from its sandwich "
                f"variance on Fisher's scale"
                f"{f', simultaneous across {regions}' if n_regions else ''}."
            )
        if any(analysis.summary["variance_explained"]["ci_high"] for analysis in self.analyses):
            has_families = any(analysis.summary["n_families"] for analysis in self.analyses)
            yield (
                "The variance explained was estimated by restricted maximum likelihood"
                f"{' in one member of each family' if has_families else ''}, assuming random "
                "normal effects. Its interval is that of the profile likelihood, extended to zero "
                "unless the draws also rejected zero."
            )
        procedure = "Hochberg, 1995" if thresholds["fdr_method"] == "bh" else "Yekutieli, 2001"
        yield self._nouns.translate_text(
            "At single vertices, we controlled the family-wise error by the null distribution of "
            "the largest absolute z, and the false discovery rate "
            f"(Benjamini and {procedure}) on Wald tests with a bias-reduced sandwich variance and "
            "its degrees of freedom (Bell and McCaffrey, 2002)."
        )
        formulas = {
            "support": "the larger of √(2 log(2V/α)) and the family-wise threshold",
            "universal": f"{thresholds['universal_c']:g}√(log V)",
            "polynomial": f"{thresholds['polynomial_m'] or 0:g}V^"
            + format_number(1 / (2 + 2 * (thresholds["polynomial_gamma"] or 0))),
        }
        computed_names = {
            *analysis.summary["levels"] for analysis in self.analyses
        } & formulas.keys()
        if fixed_thresholds := [
            formulas[name] for name in thresholds["levels"] if name in computed_names
        ]:
            yield (
                f"With V {self._nouns.plural}, z was also thresholded at "
                f"{join_words(fixed_thresholds)} (Donoho and Johnstone, 1994; Bao, 2020)."
            )


def _describe_cluster_methods(analysis: AnalysisOutputs) -> Iterator[str]:
    clusters = analysis.summary["clusters"]
    if clusters and (tests := [test for test in clusters["tests"] if test != "tfce"]):
        statistics = {"extent": "area", "mass": "mass (|z| summed over the area)"}
        yield (
            f"clusters were formed at a {'' if analysis.model['is_joint'] else 'two-sided '}p of "
            f"{clusters['forming_p']:g}, and tested by their "
            f"{join_words([statistics[test] for test in tests])} against the largest of each draw."
        )
    if "tfce" in analysis.cluster_tests:
        yield (
            "z was enhanced without a threshold (TFCE; Smith and Nichols, 2009), with E = 1, H = 2 "
            "and the extent counted in vertices, and tested against the largest value of each draw."
        )
