"""Series specifications: built from a parsed caption, placed on a timeline and rendered, without PyTorch."""
