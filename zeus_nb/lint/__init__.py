"""Catalog checks and their report."""
