"""Gives rows what only other rows can tell. `featmill.rounds` says what a regrouping and a round are."""
