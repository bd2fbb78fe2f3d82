"""Rounds give a row what only other rows can tell, before it is validated: windows, joins and `dedup`."""
