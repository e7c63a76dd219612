"""Searching under noise, and measuring what was found."""
