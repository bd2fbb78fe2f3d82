"""Gives each row its split."""
