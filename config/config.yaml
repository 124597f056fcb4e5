# The demo, which runs when no config is given. The workflow simulates these files.
# A config of your own inherits nothing from this one. README.md lists every setting.
participants: linproj-work/demo/participants.tsv
surfaces: "linproj-work/demo/surfaces/{subject}_ses-{session}_{hemi}.thickness.fsaverage5.mgh"
analyses:
  widespread: {phenotype: score_1, covariates: [age, sex], subset: {cohort: first}}
  focal: {phenotype: score_2, covariates: [age, sex], subset: {cohort: first}}
  unrelated: {phenotype: score_3, covariates: [age, sex], subset: {cohort: first}}
  replication:
    replicates: widespread
    phenotype: score_1
    covariates: [age, sex]
    subset: {cohort: second}
  decline:
    time: years
    phenotype: years
    interaction: diagnosis
    interaction_contrast: [control, patient]
    covariates: [age, sex]
    subset: {cohort: trial}
