"""The formats that need only a file or two each."""
