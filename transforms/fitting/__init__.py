"""Fits steps and a `preprocessing_fn` on train."""
