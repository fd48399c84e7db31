"""Reading signals and labels, and splitting them repeatably."""
