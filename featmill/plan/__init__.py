"""A spec worked out into typed columns, features and fits, and the functions that carry it out on a batch."""
