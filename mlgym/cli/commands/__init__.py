"""The subcommands. Each imports what it needs when it is called, so that help and results come up at once."""
