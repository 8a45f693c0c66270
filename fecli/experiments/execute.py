"""Execute an experiment, locally or on a cluster, from the start or from where its trials file ends."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from functools import partial

from fecli.data.dataset import Dataset
from fecli.experiments.experiment import Experiment, ExperimentResults
from fecli.experiments.plan import ExperimentPlan, SplitResult, SplitTask, estimate_split_seconds, run_split_task
from fecli.experiments.trials_writer import open_trials_writer
from fecli.options.definitions import ExecutionOptions
from fecli.pipeline.config import preload_libraries, uses_only_builtin_methods
from fecli.runtime import limits, progress
from fecli.runtime.process_pool import map_in_processes
from fecli.runtime.thread_pool import get_thread_count
lazy from fecli.experiments.dask_executor import run_on_cluster

_TASK_BYTES_PER_VALUE = 8 * 8
"""At its peak, a task holds about eight float64 copies of its dataset."""
_MAX_MEMORY_FRACTION = 0.5


def execute_experiment(experiment: Experiment, options: ExecutionOptions) -> ExperimentResults:
    """Evaluate every pipeline configuration on every train/test split of `experiment`, locally or on a cluster.

    With `options.trials`, append each split's scores to that CSV file. With `options.resume`, reuse the splits that the
    file already has.
    """
    with ExitStack() as stack:
        writer = None
        if options.trials:
            writer = stack.enter_context(open_trials_writer(options.trials, experiment, options.resume))
        results = list(writer.recovered_results) if writer else []
        tasks = experiment.tasks[len(results) :]
        if options.cluster and tasks:
            new_results = run_on_cluster(options.cluster, experiment.datasets, experiment.plan, tasks)
        else:
            new_results = _run_locally(experiment.datasets, experiment.plan, tasks)
        report_progress = stack.enter_context(progress.track_stage("Running"))
        for task_index, result in enumerate(stack.enter_context(closing(new_results))):
            if writer:
                writer.append_result(tasks[task_index], result)
            results.append(result)
            report_progress((task_index + 1) / len(tasks))
    return ExperimentResults(experiment, results)


def _run_locally(
    datasets: Sequence[Dataset], plan: ExperimentPlan, tasks: Sequence[SplitTask]
) -> Generator[SplitResult]:
    """Evaluate the pipelines of `plan` on this machine's cores, and return an iterator over the scores in task order.

    Each of `tasks` is an (index into `datasets`, train/test split index) pair.
    """
    preload_libraries(plan.configs)
    seconds_by_dataset = [estimate_split_seconds(dataset, plan.configs) for dataset in datasets]
    return map_in_processes(
        partial(_run_task, datasets, plan),
        tasks,
        _choose_worker_count(datasets, len(tasks)),
        is_fork_safe=uses_only_builtin_methods(plan.configs),
        estimated_seconds=sum(seconds_by_dataset[dataset_index] for dataset_index, _ in tasks),
    )


def _choose_worker_count(datasets: Sequence[Dataset], task_count: int) -> int:
    """Return the number of worker processes: at most `task_count`, limited by cores and memory, and at least 1."""
    if task_count < 2:
        return 1
    task_bytes = _TASK_BYTES_PER_VALUE * max(dataset.values.size for dataset in datasets)
    max_tasks_in_memory = _MAX_MEMORY_FRACTION * limits.get_memory_limit() / task_bytes
    return max(int(min(get_thread_count(), task_count, max_tasks_in_memory)), 1)


def _run_task(datasets: Sequence[Dataset], plan: ExperimentPlan, task: SplitTask) -> SplitResult:
    """Evaluate the configurations of `plan` on the dataset and the train/test split that `task` identifies."""
    dataset_index, run_index = task
    return run_split_task(datasets[dataset_index], plan, run_index)
