"""Paceline: an inference engine for language models."""
