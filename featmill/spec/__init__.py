"""The spec: its keys, and how it is read from YAML and written back."""
