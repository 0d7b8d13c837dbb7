"""Recorded plans and stored sessions."""
