"""The SQLite database of runs, diagnoses and remembered fixes. docs/history.md describes its tables."""

FILE_NAME = "history.db"
SCHEMA_VERSION = 1
