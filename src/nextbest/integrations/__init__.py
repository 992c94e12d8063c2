"""nextbest inside other libraries. Each integration needs the extra of its own name."""
