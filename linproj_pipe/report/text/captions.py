"""The title and caption of each figure, by file stem. The Snakefile also imports them."""

_THRESHOLDED_CAPTION = (
    "Colours are as in the z map. The extent is exact, and a ring marks each cluster that is too "
    "small to see well."
)
_CLUSTER_CAPTION = (
    f"{_THRESHOLDED_CAPTION} A significant cluster shows an effect somewhere in it, and not at "
    "each of its vertices."
)

CAPTIONS = {
    "z": (
        "The z map",
        "Nothing is thresholded. Flat grey was not analysed.",
    ),
    "z_ranked": (
        "The parcels, ranked by z",
        "Blue bars pass the family-wise threshold. parcels.tsv has every parcel.",
    ),
    "z_null": (
        "A z map with no effect",
        "The first null draw, on the same scale. Chance alone makes broad patches of one colour, "
        "because vertices are correlated. Judge the z map against this, and not against white.",
    ),
    "effect": (
        "The size of the effect",
        "The z map in the measure's own unit. Peaks are overestimates, as noise adds to them.",
    ),
    "z_histogram": (
        "z over all vertices",
        "Null maps (grey) stray far from the dashed curve too. A brain-wide effect is a "
        "histogram that has moved further than they do.",
    ),
    "global_null": (
        "The global statistic in its null distribution",
        "The p-value is the share of null draws at or beyond the line.",
    ),
    "p_by_k": (
        "The leading test with more directions",
        "The global test uses two. If the curve is flat, that choice doesn't matter. A drop at k "
        "points to a signal along direction k.",
    ),
    "leading_score": (
        "The phenotype and the first direction",
        "Each point is the mean of a group of subjects with a similar phenotype, after adjustment "
        "for the covariates. Look for a trend that runs through all the points.",
    ),
    "peak": (
        "The subjects in the peak cluster or region",
        "Each point is the mean of at least five subjects. The same data selected the area, so the "
        "trend is exaggerated. The directory qc/ has a plot with a point per scan.",
    ),
    "trajectories": (
        "Change since the first scan",
        "The mean over the analysed vertices, not adjusted for the covariates. Each point is the "
        "mean of at least five subjects at a similar time, ± 1 standard error. A focal effect is "
        "diluted in this mean.",
    ),
    "fitted": (
        "The fitted means",
        "Differences from the average subject, adjusted for the covariates, with pointwise "
        "intervals. The strongest region is shown if it is significant. Selection inflates its "
        "differences.",
    ),
    "z_discovery": (
        "The discovery's z map",
        "On this study's mesh, with its own colour scale. The test uses the discovery's weights, "
        "and not the similarity of the two pictures.",
    ),
    "weights": (
        "The weight map",
        "A subject's score is its map times these weights. A weight can be large because it "
        "cancels noise, so locate the effect by the z map.",
    ),
    "power": (
        "The power of a replication",
        "For a one-sided test of these weights, in a cohort of the same kind and design. The band "
        "follows from the interval of the cross-validated correlation.",
    ),
    "z_fwer": ("Vertices that pass the family-wise threshold", _THRESHOLDED_CAPTION),
    "z_fdr": ("Vertices that pass the false discovery rate", _THRESHOLDED_CAPTION),
    "z_support": ("Vertices that pass the support level", _THRESHOLDED_CAPTION),
    "z_universal": ("Vertices that pass the universal level", _THRESHOLDED_CAPTION),
    "z_polynomial": ("Vertices that pass the polynomial-tail level", _THRESHOLDED_CAPTION),
    "z_extent": ("Clusters that are significant by their area", _CLUSTER_CAPTION),
    "z_mass": ("Clusters that are significant by their mass", _CLUSTER_CAPTION),
    "z_tfce": ("Vertices that are significant after threshold-free enhancement", _CLUSTER_CAPTION),
    "regions_forest": (
        "The strongest regions, in the order of the table",
        "The intervals hold for all regions at once. Significance is by the null draws, which can "
        "disagree with a borderline interval.",
    ),
    "regions": (
        "Regions on the cortex",
        "Colour shows the effect on each region's mean. Outlined regions are significant after "
        "adjustment.",
    ),
    "spectrum": (
        "The spectrum",
        "The share of the variance along each direction. Independent vertices would keep every "
        "eigenvalue in the grey band. The further the first few stand above it, the more the "
        "vertices move together, and the less a finer sampling can add.",
    ),
    "direction_first": (
        "The first direction",
        "The main way in which subjects differ, whatever their phenotype. Where it has one colour "
        "throughout, that is a shift of the whole cortex.",
    ),
    "directions_correlation": (
        "The z map along each direction (d̃)",
        "With no effect, the points stay within the bands. Only one outside the wider band is "
        "significant among them all.",
    ),
    "directions_covariance": (
        "The phenotype's slope along each direction (d)",
        "Read it like the last. The bands widen to the right, as subjects differ little along "
        "minor directions.",
    ),
    "direction_strongest": (
        "The strongest direction of the z map",
        "The direction along which the z map is largest for its error.",
    ),
    "direction_strongest_covariance": (
        "The strongest direction of the slope",
        "The direction along which the phenotype's slope is largest for its error.",
    ),
}
