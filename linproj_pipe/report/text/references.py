"""The references that the methods text can cite."""

# Keyed by the in-text citation.
REFERENCES = {
    "Azriel and Schwartzman, 2020": "Azriel D, Schwartzman A (2020). Estimation of linear "
    "projections of non-sparse coefficients in high-dimensional regression. Electronic Journal of "
    "Statistics 14, 174–206.",
    "Bao, 2020": "Bao Y (2020). Step into high-dimensional statistics: sparse mean estimation. "
    "Unpublished note, dated 2 March 2020.",
    "Bell and McCaffrey, 2002": "Bell RM, McCaffrey DF (2002). Bias reduction in standard errors "
    "for linear regression with multi-stage samples. Survey Methodology 28, 169–181.",
    "Benjamini and Hochberg, 1995": "Benjamini Y, Hochberg Y (1995). Controlling the false "
    "discovery rate: a practical and powerful approach to multiple testing. Journal of the Royal "
    "Statistical Society B 57, 289–300.",
    "Benjamini and Yekutieli, 2001": "Benjamini Y, Yekutieli D (2001). The control of the false "
    "discovery rate in multiple testing under dependency. Annals of Statistics 29, 1165–1188.",
    "Besag and Clifford, 1991": "Besag J, Clifford P (1991). Sequential Monte Carlo p-values. "
    "Biometrika 78, 301–304.",
    "Dekker et al., 2007": "Dekker D, Krackhardt D, Snijders TAB (2007). Sensitivity of MRQAP "
    "tests to collinearity and autocorrelation conditions. Psychometrika 72, 563–581.",
    "Desikan et al., 2006": "Desikan RS, Ségonne F, Fischl B, et al. (2006). An automated labeling "
    "system for subdividing the human cerebral cortex on MRI scans into gyral based regions of "
    "interest. NeuroImage 31, 968–980.",
    "Destrieux et al., 2010": "Destrieux C, Fischl B, Dale A, Halgren E (2010). Automatic "
    "parcellation of human cortical gyri and sulci using standard anatomical nomenclature. "
    "NeuroImage 53, 1–15.",
    "Donoho and Johnstone, 1994": "Donoho DL, Johnstone IM (1994). Ideal spatial adaptation by "
    "wavelet shrinkage. Biometrika 81, 425–455.",
    "Fischl et al., 1999": "Fischl B, Sereno MI, Tootell RBH, Dale AM (1999). High-resolution "
    "intersubject averaging and a coordinate system for the cortical surface. Human Brain Mapping "
    "8, 272–284.",
    "Glasser et al., 2016": "Glasser MF, Coalson TS, Robinson EC, et al. (2016). A multi-modal "
    "parcellation of human cerebral cortex. Nature 536, 171–178.",
    "Holm, 1979": "Holm S (1979). A simple sequentially rejective multiple test procedure. "
    "Scandinavian Journal of Statistics 6, 65–70.",
    "Klein and Tourville, 2012": "Klein A, Tourville J (2012). 101 labeled brain images and a "
    "consistent human cortical labeling protocol. Frontiers in Neuroscience 6, 171.",
    "Liu and Xie, 2020": "Liu Y, Xie J (2020). Cauchy combination test: a powerful test with "
    "analytic p-value calculation under arbitrary dependency structures. Journal of the American "
    "Statistical Association 115, 393–402.",
    "Meinshausen, 2006": "Meinshausen N (2006). False discovery control for multiple tests of "
    "association under general dependence. Scandinavian Journal of Statistics 33, 227–237.",
    "Pustejovsky and Tipton, 2018": "Pustejovsky JE, Tipton E (2018). Small-sample methods for "
    "cluster-robust variance estimation and hypothesis testing in fixed effects models. Journal of "
    "Business & Economic Statistics 36, 672–683.",
    "Schaefer et al., 2018": "Schaefer A, Kong R, Gordon EM, et al. (2018). Local-global "
    "parcellation of the human cerebral cortex from intrinsic functional connectivity MRI. "
    "Cerebral Cortex 28, 3095–3114.",
    "Smith and Nichols, 2009": "Smith SM, Nichols TE (2009). Threshold-free cluster enhancement: "
    "addressing problems of smoothing, threshold dependence and localisation in cluster "
    "inference. NeuroImage 44, 83–98.",
    "Winkler et al., 2014": "Winkler AM, Ridgway GR, Webster MA, Smith SM, Nichols TE (2014). "
    "Permutation inference for the general linear model. NeuroImage 92, 381–397.",
}

# Keyed by the result of `Atlas.identify_name`.
ATLAS_CITATIONS = {
    "Desikan-Killiany": "Desikan et al., 2006",
    "Desikan-Killiany-Tourville": "Klein and Tourville, 2012",
    "Destrieux": "Destrieux et al., 2010",
    "HCP-MMP": "Glasser et al., 2016",
    "Schaefer": "Schaefer et al., 2018",
}
# The WU-Minn HCP Open Access Data Use Terms prescribe this wording.
HCP_ACKNOWLEDGEMENT = (
    "Data were provided in part by the Human Connectome Project, WU-Minn Consortium (Principal "
    "Investigators: David Van Essen and Kamil Ugurbil; 1U54MH091657) funded by the 16 NIH "
    "Institutes and Centers that support the NIH Blueprint for Neuroscience Research; and by the "
    "McDonnell Center for Systems Neuroscience at Washington University."
)
