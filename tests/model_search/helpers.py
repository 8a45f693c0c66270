"""Flags that the tests of `fecli recommend` share."""

SMALL_SEARCH_FLAGS = "--fe plain,par,npar --classifier nb,knn"
