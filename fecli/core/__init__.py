"""Array types and shared numerical routines. Nothing in this package performs I/O."""
