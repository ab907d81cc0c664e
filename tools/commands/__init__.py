"""The subcommands, and the options and files that they share."""
