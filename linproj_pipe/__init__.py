"""Vertex-wise brain analysis that finds weak, brain-wide effects."""

# Lazy, because the Snakefile and every job import this package and few need NumPy or Dask.
lazy from linproj_pipe.api.analysis import analyse, smooth
lazy from linproj_pipe.api.loading import load_results
lazy from linproj_pipe.api.measures import combine_measures
lazy from linproj_pipe.api.resampling import resample
lazy from linproj_pipe.api.result import SummarisedResult
lazy from linproj_pipe.stats.options import Thresholds
lazy from linproj_pipe.stats.result import Result
lazy from linproj_pipe.utils.errors import InputError

__all__ = [
    "InputError",
    "Result",
    "SummarisedResult",
    "Thresholds",
    "analyse",
    "combine_measures",
    "load_results",
    "resample",
    "smooth",
]
