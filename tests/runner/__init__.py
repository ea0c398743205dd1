"""`tools/dev test`: which steps run, in what order, and what is said at the end."""
