"""Load a table's cells as feature matrices and targets.

`batch_loader` converts each batch of cells to a `FeatureBatch`, given a schema. The other modules consume those
batches: `loader` and `scanner` for training data, and `inference_loader` for test and inference data.
"""
