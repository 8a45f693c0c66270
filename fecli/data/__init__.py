"""The dataset, its schema and its lineage."""
