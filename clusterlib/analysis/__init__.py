"""Measurements of finished clusters."""
