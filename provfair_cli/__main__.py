"""`python -m provfair_cli`, the same as `provfair`."""

from provfair_cli.main import main

if __name__ == "__main__":
    main()
