"""Setting up each runner."""
