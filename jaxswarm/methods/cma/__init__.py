"""Covariance matrix adaptation with restarts."""
