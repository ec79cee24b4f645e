"""One module per section. Each has `rows(scratch)`, which yields `Row`s."""
