"""The Windows side of this package. All but `programs` can be imported only there."""
