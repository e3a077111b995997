"""Specs to start from: the shipped ones, and drafts that are fitted to data."""
