"""From a file to a typed table. Libraries decode and split, and the rest is found here."""

from nearkin.tables.reading.files import File, batches_of, cells_of, read
from nearkin.tables.reading.spelling import Spelling, conform, infer_types, whole_numbers

__all__ = [
    "File",
    "Spelling",
    "batches_of",
    "cells_of",
    "conform",
    "infer_types",
    "read",
    "whole_numbers",
]
