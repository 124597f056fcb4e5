rule decompose:
    input:
        get_job_inputs,
    output:
        get_entry_pattern("decompose"),
    log:
        get_log_pattern("decompose"),
    priority: 1
    conda:
        CONDA_ENVIRONMENT
    threads: lambda wildcards: get_thread_count(wildcards, DECOMPOSE_VALUES_PER_THREAD)
    resources:
        mem_mb=make_resource_function(estimate_memory_mb, "decompose"),
        runtime=make_resource_function(estimate_minutes, "decompose"),
    script:
        STEP_SCRIPT


rule analyse:
    input:
        get_job_inputs,
    output:
        get_entry_pattern("analyse"),
    log:
        get_log_pattern("analyse"),
    # Before quality control, which can then run concurrently with the figures.
    priority: 1
    conda:
        CONDA_ENVIRONMENT
    threads: get_analysis_thread_count
    resources:
        mem_mb=make_resource_function(estimate_memory_mb, "analyse"),
        runtime=make_resource_function(estimate_minutes, "analyse"),
    script:
        STEP_SCRIPT


rule screen:
    input:
        get_job_inputs,
    output:
        get_entry_pattern("screen"),
    log:
        get_log_pattern("screen"),
    conda:
        CONDA_ENVIRONMENT
    threads: get_thread_count
    resources:
        mem_mb=make_resource_function(estimate_memory_mb, "screen"),
        runtime=make_resource_function(estimate_minutes, "screen"),
    script:
        STEP_SCRIPT


checkpoint rank:
    input:
        get_job_inputs,
    output:
        get_entry_pattern("rank"),
    log:
        get_log_pattern("rank"),
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    script:
        STEP_SCRIPT
