"""Vocabularies: how tokens are chosen, looked up and stored."""
