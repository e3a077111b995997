"""Many runs of one spec: sweeps, cross-validation, seeds, comparisons and the range test."""
