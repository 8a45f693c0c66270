"""Byte-level input and output: decompression, text decoding, partitioned datasets and atomic writes."""
