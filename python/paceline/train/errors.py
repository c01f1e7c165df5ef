"""The failure that the command reports in one line."""


class TrainingError(Exception):
    """Something that the user can put right."""
