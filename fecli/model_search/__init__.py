"""The model search of `fecli recommend`: find the best pipeline, and the smallest that is non-inferior to it."""
