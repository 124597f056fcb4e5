from linproj_pipe.launch.resources import JobSize
from linproj_pipe.launch.resources import estimate_memory_mb
from linproj_pipe.launch.resources import estimate_minutes

VALUES_PER_THREAD = 4_000_000
DECOMPOSE_VALUES_PER_THREAD = 16_000_000
MAX_THREADS = 16
MAX_CONCURRENT_VALUES = 100_000_000


def get_job_size(wildcards):
    return JobSize(**read_job(wildcards)["size"])


def get_local_core_count():
    """Return the number of cores that the jobs share, or 0 if they run on a cluster."""
    is_local = workflow.is_main_process and workflow.local_exec
    return (is_local and workflow.resource_settings.cores) or 0


def get_thread_count(wildcards, values_per_thread=VALUES_PER_THREAD):
    """Return a thread count that grows with the data, plus three for cluster tests.

    Start-up time dominates the jobs of a small cohort, so they are faster as concurrent jobs.
    """
    size = get_job_size(wildcards)
    thread_count = 1 + size.n_subjects * size.n_vertices // values_per_thread
    return min(MAX_THREADS, thread_count + 3 * size.has_clusters)


def get_analysis_thread_count(wildcards):
    """With many analyses, use one thread each, so that no core waits on another's serial steps."""
    size = get_job_size(wildcards)
    is_small = size.n_subjects * size.n_vertices <= MAX_CONCURRENT_VALUES and not size.has_clusters
    has_many = 0 < 2 * get_local_core_count() <= len(STUDY_CONFIG.analyses)
    return 1 if is_small and has_many else get_thread_count(wildcards)


def make_resource_function(estimate_resource, step):
    return lambda wildcards, threads, attempt: estimate_resource(
        step, get_job_size(wildcards), max(1, threads), attempt
    )
