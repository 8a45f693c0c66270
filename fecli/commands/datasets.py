"""The `datasets` command: list or export the bundled datasets."""

import numpy as np

from fecli import bundled_datasets
from fecli.commands.inputs import load_training_table
from fecli.errors import UsageError
from fecli.experiments.experiment import ResultRecord
from fecli.messages import format_suggestion
from fecli.options.definitions import InputOptions
from fecli.tables.writers.output_table import OutputTable
from fecli.tables.writers.subset_output import build_row_subset_output


def list_bundled_datasets() -> list[ResultRecord]:
    """Return the name, row count, feature count, class count and attribution of each bundled dataset."""
    credit_by_name = bundled_datasets.read_dataset_credits()
    records = []
    for name, path in bundled_datasets.get_dataset_paths().items():
        dataset = load_training_table(path, InputOptions()).dataset
        records.append(
            {
                "name": name,
                "rows": len(dataset),
                "features": len(dataset.schema.features),
                "classes": "" if dataset.schema.is_regression else len(dataset.schema.classes),
                "credit": credit_by_name[name],
            }
        )
    return records


def load_bundled_table(name: str) -> OutputTable:
    """Return all rows of the bundled dataset `name` as a table to write. Raise UsageError for an unknown name."""
    paths = bundled_datasets.get_dataset_paths()
    if name not in paths:
        raise UsageError(f"There is no bundled dataset {name!r}. {format_suggestion(name, paths)}")
    loaded = load_training_table(paths[name], InputOptions())
    return build_row_subset_output(loaded, np.ones(len(loaded.dataset), bool), loaded.dataset.lineage)
