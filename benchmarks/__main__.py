"""`python -m benchmarks` prints the timing table."""

from benchmarks.timing.command import main

if __name__ == "__main__":
    main()
