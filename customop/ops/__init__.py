"""What an op means: its schema, arguments, shapes and gradients, for every array library."""
