"""The methods sentences on the maps, the models and the exclusions."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from linproj_pipe.design.description_schema import ModelDescription, list_factors
from linproj_pipe.report.text.formatting import format_count, join_words
from linproj_pipe.report.text.labels import AnalysisLabels, describe_excluded_features
from linproj_pipe.report.text.references import ATLAS_CITATIONS
from linproj_pipe.results.summary_rows import SummaryRow
from linproj_pipe.utils.errors import format_list
from linproj_pipe.utils.limits import MIN_VARIANCE_GROUP_UNITS
from linproj_pipe.utils.vocabulary import PARCELS

_MAX_LISTED_PHENOTYPES = 5


def group_names[K: Hashable](pairs: Iterable[tuple[K, str]]) -> dict[K, list[str]]:
    """Collect the distinct names of each key, in their order."""
    groups: dict[K, dict[str, None]] = defaultdict(dict)
    for key, name in pairs:
        groups[key][name] = None
    return {key: list(names) for key, names in groups.items()}


def describe_scope(names: Sequence[str], rows: Sequence[SummaryRow]) -> str:
    """Name the analyses `names`, as "the analyses a and b", or as "every analysis" of `rows`."""
    if (all_names := set(map(get_analysis_name, rows))) <= set(names):
        return "every analysis" if len(all_names) > 1 else "the analysis"
    return f"the {'analyses' if len(names) > 1 else 'analysis'} {join_words([*names])}"


def get_analysis_name(row: SummaryRow) -> str:
    """Return the name in the config of the analysis that `row` belongs to."""
    return row.screen or row.model["omnibus"] or row.test_name


def describe_maps(rows: Sequence[SummaryRow], has_regions: bool) -> Iterator[str]:
    """Describe the template, resampling, smoothing, mask and atlas of each measure."""
    rows_by_measure: dict[str, list[SummaryRow]] = defaultdict(list)
    for row in rows:
        rows_by_measure[row.model["measure"]["name"]].append(row)
    descriptions = group_names(
        (" ".join(_describe_measure(measure_rows, has_regions)), name)
        for name, measure_rows in rows_by_measure.items()
    )
    for text, names in descriptions.items():
        yield text if len(descriptions) == 1 else f"For {join_words(names)}: {text}"


def _describe_measure(rows: Sequence[SummaryRow], has_regions: bool) -> Iterator[str]:
    model, summary = rows[0].model, rows[0].summary
    labels, anatomy = AnalysisLabels(model), model["anatomy"]
    sizes = sorted({row.summary["n_vertices"] for row in rows})
    count = f"{sizes[0]:,}" + f" to {sizes[-1]:,}" * (len(sizes) > 1)
    atlas = f"the {name} atlas ({ATLAS_CITATIONS[name]})" if (name := anatomy["atlas"]) else None
    side = f" of the {labels.structure_name}" if model["hemisphere"] else ""
    if labels.vocabulary is PARCELS:
        origin = f", from {atlas}" if atlas else ""
        yield f"The data were the values in {count} parcels{side}{origin}."
        yield (
            "Each parcel had equal weight in averages, whatever its size. Only scans with a "
            "value in every analysed parcel were used, and no value was imputed."
        )
        return
    template = f"the {anatomy['template']} surface" if anatomy["template"] else "a common surface"
    template += " (Fischl et al., 1999)" * ("fsaverage" in template)
    if model["template"]:
        yield (
            f"Each map was resampled from its native surface to {template} through its registered "
            "sphere, by area-weighted adaptive barycentric interpolation"
            + (" that conserved each hemisphere's total." if model["conserves_total"] else ".")
        )
    else:
        yield f"The maps were on {template}."
    if fwhm := anatomy["file_smoothing"]:
        yield f"They had been smoothed with a FWHM of {fwhm:g} mm."
    if fwhm := model["smoothing"]:
        scale = " of a typical brain" if model["is_rescaled"] else ""
        yield (
            "We smoothed them along the surface and within the mask, by heat diffusion with a FWHM "
            f"of {fwhm:g} mm{scale}."
        )
    else:
        yield "We applied no further smoothing."
    mask = f" within {anatomy['mask']}" if anatomy["mask"] else ""
    left_out = describe_excluded_features(summary["vertices"]["left_out"], labels.vocabulary)
    exclusions = f" (left out: {left_out})" if len(sizes) == 1 and left_out != "none" else ""
    yield f"We analysed the {count} vertices{side}{mask} with a value in every scan{exclusions}."
    if has_regions:
        yield f"Regions were those of {atlas or 'a custom atlas'}."


def describe_models(rows: Sequence[SummaryRow]) -> Iterator[str]:
    """Describe every tested term with its subjects and covariates, once per kind of map."""
    rows_by_name: dict[str, list[SummaryRow]] = defaultdict(list)
    for row in rows:
        if not row.model["omnibus"]:
            rows_by_name[get_analysis_name(row)].append(row)
    tests_by_action: dict[str, list[tuple[str, str, str]]] = defaultdict(list)
    for analysis_rows in rows_by_name.values():
        tests_by_action[_describe_action(analysis_rows)].append(_describe_test(analysis_rows))
    for action, tests in tests_by_action.items():
        cohorts = {cohort for _, cohort, _ in tests}
        terms_by_model = group_names(
            ((adjustment, cohort), term) for term, cohort, adjustment in tests
        )
        samples_by_adjustment = group_names(
            (adjustment, _join_clauses(terms) + f" in {cohort}" * (len(cohorts) > 1))
            for (adjustment, cohort), terms in terms_by_model.items()
        )
        counts = Counter(adjustment for _, _, adjustment in set(tests))
        clauses = [
            f"{', and '.join(samples)}, {'each ' * (counts[adjustment] > 1)}{adjustment}"
            for adjustment, samples in samples_by_adjustment.items()
        ]
        opening = "We" if len(cohorts) > 1 else f"In {cohorts.pop()}, we"
        yield f"{opening} {action} {_join_clauses(clauses, ';')}."


def _join_clauses(clauses: list[str], separator: str = ",") -> str:
    if len(clauses) > 1:
        clauses = [*clauses[:-1], f"and {clauses[-1]}"]
    return (f"{separator} " if len(clauses) > 2 or separator == ";" else " ").join(clauses)


def _describe_action(rows: Sequence[SummaryRow]) -> str:
    labels = AnalysisLabels(rows[0].model)
    maps = join_words([*{AnalysisLabels(row.model).map_name: None for row in rows}])
    maps += f" ({labels.session_contrast})" * bool(labels.session_contrast)
    return f"{'tested' if labels.is_one_sample else 'related'} {maps}"


def _describe_test(rows: Sequence[SummaryRow]) -> tuple[str, str, str]:
    """Return the phrases for the term, the subjects and the covariates of an analysis or screen."""
    largest = max(rows, key=lambda row: row.summary["n_subjects"])
    model, labels = largest.model, AnalysisLabels(largest.model)
    cohort = labels.describe_cohort(largest.summary, min(x.summary["n_subjects"] for x in rows))
    if subset := [f"{name} {' or '.join(values)}" for name, values in model["subset"].items()]:
        cohort += f" with {join_words(subset)}"
    if labels.is_one_sample:
        return "against zero", cohort, labels.adjustment
    factors = {x["phenotype"]: x for row in rows for x in list_factors(row.model)[:1]}
    if len(factors) == 1:
        sizes = "; ".join(_describe_group_sizes(model))
        return f"to {labels.tested_phrase}" + f" ({sizes})" * bool(sizes), cohort, labels.adjustment
    names = format_list(sorted(factors), _MAX_LISTED_PHENOTYPES)
    term, levels = (
        f"each of {len(factors):,} phenotypes ({names})",
        list_factors(model)[0]["contrast"],
    )
    if levels and all(factor["contrast"] == levels for factor in factors.values()):
        term += f", as {join_words(levels[1:])} against {levels[0]}"
    if interaction := model["interaction"]:
        term = f"the interaction of {labels.describe_term(interaction[1]['phenotype'])} with {term}"
        (_, coding), *others = model["covariates"].items()
        labels = AnalysisLabels(
            {**model, "covariates": dict([("its main effect", coding), *others])}
        )
    return f"to {term}", cohort, labels.adjustment


def _describe_group_sizes(model: ModelDescription) -> Iterator[str]:
    for factor in list_factors(model):
        if factor["contrast"] and factor["group_sizes"]:
            groups = zip(factor["contrast"], factor["group_sizes"], strict=True)
            reference, *others = (f"{name}, n = {size:,}" for name, size in groups)
            yield f"{'; '.join(others)}, against {reference}"


def describe_exclusions(rows: Sequence[SummaryRow]) -> Iterator[str]:
    """Count the scans that were left out, apart from those outside a subset."""
    names_by_exclusion = group_names(
        ((reason, count), get_analysis_name(row))
        for row in rows
        for reason, count in row.model["rows_left_out"].items()
        if reason != "outside the subset" and not (row.screen and _lacks_phenotype(reason, row))
    )
    clauses = [
        f"{format_count(count, 'scan')} from {describe_scope(names, rows)} "
        f"({reason.replace('excluded in the config', 'excluded beforehand')})"
        for (reason, count), names in names_by_exclusion.items()
    ]
    if clauses:
        yield f"We left out {join_words(clauses)}."
    if any(
        row.screen and _lacks_phenotype(x, row) for row in rows for x in row.model["rows_left_out"]
    ):
        yield "Each screened phenotype was tested in the subjects who had a value of it."
    elif not clauses:
        yield "No eligible scan was excluded."


def _lacks_phenotype(reason: str, row: SummaryRow) -> bool:
    return reason == f"no value of {list_factors(row.model)[0]['phenotype']}"


def describe_weighting(rows: Sequence[SummaryRow]) -> Iterator[str]:
    """Describe the working covariances."""
    pairs = (
        (_describe_whitening(x.model), get_analysis_name(x)) for x in rows if not x.model["omnibus"]
    )
    for sentence, names in group_names(pairs).items():
        if sentence:
            yield f"In {describe_scope(names, rows)}, {sentence}"


def _describe_whitening(model: ModelDescription) -> str | None:
    if not AnalysisLabels(model).is_whitened:
        return None
    terms = ["the scan"]
    if model["repeated"]:
        terms += ["each subject's intercept"]
        terms += [f"each subject's slope on {model['time']}"] if model["time"] else []
    terms += ["the family"] if model["family_column"] else []
    groups = "each tested group" if model["tested_groups"] else None
    if model["variance_groups"]:
        groups = f"each level of {model['variance_groups']}"
    text = (
        "the model was fitted by generalised least squares, with one working covariance for all "
        f"{model['features']}. It allowed a variance for {join_words(terms)}, estimated by "
        "reweighted least squares where the data identified it."
    )
    if groups:
        text += (
            f" Variances were separate for {groups} with at least {MIN_VARIANCE_GROUP_UNITS} "
            "independent subjects."
        )
    return text
