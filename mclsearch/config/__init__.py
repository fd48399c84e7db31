"""From what the user typed to validated settings and ranges. Nothing here imports torch."""
