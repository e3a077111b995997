"""`Spec` to `Graph`: blocks expanded, layers wired, shapes inferred, mistakes found."""
