"""Searches and advice on problems made from real measurements. The problems are not part of the project."""
