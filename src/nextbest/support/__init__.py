"""What every layer needs and none owns: errors, imports, files, processes and the formatting of numbers."""
