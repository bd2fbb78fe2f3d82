"""Gives raw parts what only other rows can tell. `featmill.rounds` says what a round is."""
