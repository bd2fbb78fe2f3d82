"""From files or a PCollection to numbered parts of accepted rows."""
