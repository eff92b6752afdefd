"""Streams and processes on Windows. Every module here but `programs` can be imported only on Windows."""
