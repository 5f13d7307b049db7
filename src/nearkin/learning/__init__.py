"""Choosing a model's settings, and scoring it on rows that had no part in the choice."""
