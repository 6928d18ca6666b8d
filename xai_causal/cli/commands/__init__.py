"""One module per command, with `run_command(args)`. Only the command that runs is imported."""
