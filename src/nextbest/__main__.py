"""`python -m nextbest` is the command line."""

from nextbest.cli import main

if __name__ == "__main__":
    main()
