"""The `views` rule."""

from pathlib import Path

from linproj_pipe.cohort.plan import Plan
from linproj_pipe.report.brain.view_cache import load_views
from linproj_pipe.steps.jobs.pickles import load_pickle, save_pickle
from linproj_pipe.utils.startup import defer_imports


def run_step(plan_path: Path, view_names: list[str], width_pixels: int, views_path: Path) -> None:
    """Render the views of the mesh, which every brain figure reuses."""
    plan: Plan = load_pickle(plan_path)
    with defer_imports("nilearn"):  # `plot_surf` needs little of pandas, SciPy and scikit-learn
        views = load_views(plan.space.anatomy, view_names, width_pixels)
    save_pickle(views_path, views)
