"""What every layer needs: errors, files, processes and the formatting of numbers."""
