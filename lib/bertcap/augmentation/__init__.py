"""Copies of training captions in which some words are replaced."""
