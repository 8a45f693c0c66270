import json

from fecli import bundled_datasets


def test_local_file_takes_precedence_over_bundled_dataset(fecli):
    fecli("datasets haberman -o glass")
    assert json.loads(fecli("info glass").out)["rows"] == 306


def test_datasets_lists_every_bundled_dataset_with_credit(fecli):
    rows = fecli("datasets").rows
    assert [row["name"] for row in rows] == list(bundled_datasets.get_dataset_paths())
    assert len(rows) == 14
    assert all(row["credit"] for row in rows)
