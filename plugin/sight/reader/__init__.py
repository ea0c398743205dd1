"""Reads documents and images inside a box. plugin/sight/reader.c sends it there."""
