"""The scans and the feature space of a study with `parcels`."""

from dataclasses import replace

import numpy as np

from linproj_pipe.cohort import input_files
from linproj_pipe.cohort.matching import Scan
from linproj_pipe.cohort.parcels.atlases import build_parcel_space, find_template
from linproj_pipe.cohort.parcels.missing import select_complete_cells
from linproj_pipe.cohort.parcels.sources import ParcelImages, ParcelTables
from linproj_pipe.config.schema import THICKNESS, Config
from linproj_pipe.io.identifiers import ScanKey
from linproj_pipe.io.tables import Table
from linproj_pipe.matrix.missing import has_data
from linproj_pipe.surface.hemispheres import NO_HEMISPHERE
from linproj_pipe.surface.parcel_space import Parcel, ParcelSpace
from linproj_pipe.utils.errors import ErrorCollector, InputError, format_list
from linproj_pipe.utils.limits import check_size
from linproj_pipe.utils.typing import BoolArray, FloatArray

INCOMPLETE_REASON = "a parcel is missing"
EMPTY_REASON = "most parcels are missing"
_SIZE_UNITS = "mm", "mm²", "mm³"
_MAX_RATIO_TO_MEDIAN = 20
# With more negative values, the table has residuals or z scores.
_MAX_CODE_FRACTION = 0.1


class ParcelCohort:
    """The reader of a study's parcels. `load_scans` sets all attributes but `source`.

    Attributes
    ----------
    source : ParcelTables or ParcelImages
    space : ParcelSpace or None
    missing_parcels : dict of str to list of Parcel
        The parcels that each incomplete scan lacks, by scan label.
    notes : list of str

    Raises
    ------
    InputError
        If the files of `parcels` are invalid.
    """

    def __init__(self, config: Config, participants: Table | None) -> None:
        self._config, pattern = config, input_files.build_surface_pattern(config)
        self.source: ParcelTables | ParcelImages = (
            ParcelImages(config, pattern)
            if config.has_parcel_images
            else ParcelTables(config, pattern, participants)
        )
        self.space: ParcelSpace | None = None
        self.missing_parcels: dict[str, list[Parcel]] = {}
        self.notes: list[str] = []
        if (
            isinstance(self.source, ParcelTables)
            and not config.parcel_columns
            and (names := format_list(self.source.other_columns))
        ):
            self.notes.append(f"These columns are not parcels, and can be covariates: {names}.")

    def load_scans(self, scans: dict[ScanKey, Scan]) -> dict[ScanKey, Scan | str]:
        """Return each of `scans` with its values, or else the reason to leave it out.

        Raises
        ------
        InputError
            If a scan is unreadable or has an impossible value, or no scan is complete.
        """
        config, parcels = self._config, self.source.parcels
        check_size(len(scans), len(parcels), config.resamples)
        values, labels = self._read_values([*scans.values()]), [x.label for x in scans.values()]
        is_present = has_data(values, config.differences)
        is_present &= has_data(values).any(axis=0)
        scan_mask, parcel_mask = select_complete_cells(is_present)
        if not scan_mask.any():
            raise InputError(
                f"No scan of {config.parcels} has a value in every parcel. If 0 is a measurement, "
                "set `differences: true`."
            )
        self._check_values(np.where(is_present, values, np.nan), labels, scan_mask, parcel_mask)
        self.missing_parcels = {
            label: [parcels[index] for index in indices]
            for label, row in zip(labels, is_present, strict=True)
            if (indices := np.flatnonzero(~row & is_present.any(axis=0))).size
        }
        self._describe_losses(values, is_present, scan_mask, parcel_mask)
        self.space = self._build_space(parcel_mask)
        values[:, ~parcel_mask] = np.nan
        is_empty = 2 * is_present.sum(axis=1) <= is_present.any(axis=0).sum()
        return {
            key: replace(scan, values=values[row].tobytes())
            if scan_mask[row]
            else (EMPTY_REASON if is_empty[row] else INCOMPLETE_REASON)
            for row, (key, scan) in enumerate(scans.items())
        }

    def _read_values(self, scans: list[Scan]) -> FloatArray:
        values = np.empty((len(scans), len(self.source.parcels)), np.float32)
        errors, scan_errors = ErrorCollector(), {}
        for row, scan in enumerate(scans):
            try:
                values[row] = self.source.read_values(scan)
            except InputError as error:
                scan_errors[scan.label] = error
        errors.add_scan_errors(scan_errors)
        errors.raise_errors()
        return values

    def _check_values(
        self, values: FloatArray, labels: list[str], scan_mask: BoolArray, parcel_mask: BoolArray
    ) -> None:
        """Reject copied hemispheres, and codes such as −1 or 999 in a measure of size."""
        config, measure = self._config, self.source.measure
        parcels = [self.source.parcels[index] for index in np.flatnonzero(parcel_mask)]
        values, rows = values[np.ix_(scan_mask, parcel_mask)], np.flatnonzero(scan_mask)
        left, right = (values[:, [x.hemisphere == side for x in parcels]] for side in "LR")
        if left.size and np.array_equal(left, right):
            raise InputError(f"The hemispheres of {config.parcels} are identical. Correct them.")
        is_size = measure.unit in _SIZE_UNITS and not config.differences
        if not is_size or (values < 0).mean() > _MAX_CODE_FRACTION:
            return
        medians = np.median(values, axis=None if measure == THICKNESS else 0)
        if len(cells := np.argwhere((values < 0) | (values > _MAX_RATIO_TO_MEDIAN * medians))):
            row, column = cells[0]
            raise InputError(
                f"In {config.parcels}, {labels[rows[row]]} has {values[row, column]:g} in "
                f"{parcels[column]}, which is not a possible {measure.name}. Correct it, or add "
                "it to `missing_values` or the scan to `exclude`. If that column is no parcel, "
                "set `parcel_columns`."
            )

    def _describe_losses(
        self,
        values: FloatArray,
        is_present: BoolArray,
        scan_mask: BoolArray,
        parcel_mask: BoolArray,
    ) -> None:
        if n_lost := np.count_nonzero(~scan_mask):
            self.notes.append(
                f"{n_lost:,} of the {len(values):,} scans lack a value in some parcel, and are "
                "left out of every analysis. Nothing is imputed. qc/missing_parcels.tsv lists "
                "the cells."
            )
        if lost_parcels := [
            f"{self.source.parcels[index]} ({np.count_nonzero(~is_present[:, index]):,})"
            for index in np.flatnonzero(~parcel_mask)
        ]:
            self.notes.append(
                "These parcels are left out, as so many scans lack them (in brackets): "
                f"{format_list(lost_parcels)}."
            )
        if n_zeros := np.count_nonzero((values == 0) & ~is_present & is_present.any(axis=0)):
            self.notes.append(
                f"Cells of 0 are read as missing ({n_zeros:,}), as FreeSurfer writes 0 for a "
                "parcel that it did not find. If 0 is a measurement, set `differences: true`."
            )

    def _build_space(self, mask: BoolArray) -> ParcelSpace:
        parcels = self.source.parcels
        template, notes = find_template(self._config, parcels, self.source.read_atlas)
        space = build_parcel_space(parcels, self.source.measure, mask, template)
        if NO_HEMISPHERE in space.layout and len(space.layout) > 1:
            names = format_list(parcels[-space.layout[NO_HEMISPHERE] :])
            notes.append(f"These columns are analysed as parcels of neither hemisphere: {names}.")
        self.notes += notes
        return space
