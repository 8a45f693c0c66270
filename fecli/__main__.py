"""The entry point of `python -m fecli`."""

from fecli.cli.main import main

if __name__ == "__main__":
    main()
