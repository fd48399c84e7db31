"""Final training: several seeds, the test split, and the exported model."""
