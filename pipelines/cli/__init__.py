"""The command line: a file for each command. Each imports what is slow only when it runs."""
