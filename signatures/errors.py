"""Apart from the loader, so that it can be caught without importing pydantic."""


class RuleError(ValueError):
    """A rule file is unusable. The message names the file and the field."""
