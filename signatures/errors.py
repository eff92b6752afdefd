"""The error for a bad rule file. It has its own module so that it can be caught without importing pydantic."""


class RuleError(ValueError):
    """A rule file is unusable. The message names the file and the field."""
