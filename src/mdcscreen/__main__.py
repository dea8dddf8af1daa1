"""`python -m mdcscreen`."""

from mdcscreen.cli import main

main(prog_name="mdcscreen")
