"""Scoring, comparing, augmenting and captioning, on the files that a researcher already has."""
