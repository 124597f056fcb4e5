rule views:
    output:
        get_entry_pattern("views"),
    log:
        get_log_pattern("views"),
    # Slow and needed only by the figures, so start it early, concurrently with the statistics.
    priority: 2
    conda:
        CONDA_ENVIRONMENT
    # It reserves no core of several, or a job that needs them all would wait for it.
    threads: lambda wildcards: int(get_local_core_count() < 2)
    resources:
        mem_mb=make_resource_function(estimate_memory_mb, "views"),
        runtime=make_resource_function(estimate_minutes, "views"),
    script:
        STEP_SCRIPT


rule figures:
    input:
        get_job_inputs,
    output:
        report(
            get_entry_pattern("figures"),
            patterns=["results/{analysis}/figures/{figure}.{extension}"],
            caption="../report/figure.rst",
            category="{name}",
            labels={"figure": "{figure}"},
        ),
    log:
        get_log_pattern("figures"),
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    params:
        captions=CAPTIONS,
    script:
        STEP_SCRIPT


rule quality:
    input:
        get_job_inputs,
    output:
        get_entry_pattern("quality"),
    log:
        get_log_pattern("quality"),
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    script:
        STEP_SCRIPT


rule report:
    input:
        get_job_inputs,
    output:
        report(
            get_entry_pattern("report"),
            patterns=["results/{file,report.html|summary.tsv}"],
            caption="../report/summary.rst",
            category="Summary",
        ),
    log:
        get_log_pattern("report"),
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    script:
        STEP_SCRIPT
