"""From parts and fits to a published data set."""
