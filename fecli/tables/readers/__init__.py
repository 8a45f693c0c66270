"""Readers for each input format. They return batches of raw values, and leave column roles to schema inference."""
