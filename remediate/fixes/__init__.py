"""The remedies. Each is a pure function from a diagnosis and the facts to fixes.

A module in this package that defines `REMEDY` is found by itself, so a new remedy needs no entry anywhere else.
"""
