"""Running a function on one suggestion after another, here or on workers."""
