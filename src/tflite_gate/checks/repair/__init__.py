"""`fix`: repairs a model for its targets, and proves the result."""
