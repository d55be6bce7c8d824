"""Layouts that lists and interactions share: wide tables, TREC files and id columns."""
