"""`python -m pglof` is the `pglof` command."""

from pglof.cli import main

if __name__ == "__main__":
    main(prog_name="pglof")
