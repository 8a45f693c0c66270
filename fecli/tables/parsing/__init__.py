"""Parsers for numbers, dates and categories."""
