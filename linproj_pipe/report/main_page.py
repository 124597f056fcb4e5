"""The main report, report.html."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

from linproj_pipe.report.brain.viewer import build_viewer_data, load_viewer_script
from linproj_pipe.report.html import write_page
from linproj_pipe.report.tables import details, locations
from linproj_pipe.report.tables.data_table import DataTable
from linproj_pipe.report.tables.overview import build_overview, build_screen_table
from linproj_pipe.report.text.findings import FindingsText
from linproj_pipe.report.text.methods import MethodsText
from linproj_pipe.report.text.verdicts import Verdict
from linproj_pipe.results.outputs import AnalysisOutputs
from linproj_pipe.results.summary_rows import SummaryRow
from linproj_pipe.surface.feature_space import FeatureSpace


def write_main_page(
    path: Path,
    rows: Sequence[SummaryRow],
    all_findings: Sequence[FindingsText],
    methods: MethodsText,
    warnings: list[str],
    spaces: Mapping[str | None, FeatureSpace],
    is_simulated: bool,
    z_limit: float | None,
) -> None:
    """Write report.html.

    Parameters
    ----------
    path : Path
    rows : sequence of SummaryRow
        Every analysis, in the order of `sort_rows` and with adjusted p-values.
    all_findings : sequence of FindingsText
        The analyses that are reported in detail.
    methods : MethodsText
    warnings : list of str
        The warnings that apply to the whole cohort.
    spaces : mapping of str or None to FeatureSpace
        By measure name.
    is_simulated : bool
        Whether to state that the data are simulated.
    z_limit : float or None
        The end of the colour range of z in the 3D brain. None fits each analysis.
    """
    space = next(iter(spaces.values()))
    maps = [(x.analysis, spaces[x.analysis.model["measure_name"]]) for x in all_findings]
    viewer_data = build_viewer_data(maps, z_limit)
    findings_by_name = {findings.row.name: findings for findings in all_findings}
    single_findings = [findings for findings in all_findings if not findings.row.screen]
    write_page(
        path,
        "report.html.j2",
        overview=build_overview(single_findings) if single_findings else None,
        screen_tables=[
            build_screen_table(list(group), findings_by_name)
            for screen, group in groupby(rows, lambda row: row.screen)
            if screen
        ],
        all_findings=all_findings,
        build_verdict=Verdict,
        build_tables=_build_tables,
        methods=methods,
        warnings=warnings,
        sources_by_measure={
            name: x.display_space.anatomy.source_descriptions for name, x in spaces.items()
        },
        measure_names=list(dict.fromkeys(x.measure for x in spaces.values())),
        vocabulary=space.vocabulary,
        is_simulated=is_simulated,
        viewer_data=viewer_data,
        viewer_script=load_viewer_script(),
    )


def _build_tables(analysis: AnalysisOutputs) -> dict[str, DataTable | None]:
    return {
        "regions": locations.build_region_table(analysis),
        "thresholds": locations.build_threshold_table(analysis),
        "clusters": locations.build_cluster_table(analysis),
        "projections": details.build_projection_table(analysis),
        "replication": details.build_replication_table(analysis),
        "components": details.build_component_table(analysis),
    }
