"""Summaries and their tables."""
