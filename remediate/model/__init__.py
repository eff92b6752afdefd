"""Values that the other packages pass to each other. Nothing here starts, reads or waits for anything."""
