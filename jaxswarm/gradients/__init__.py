"""Polish, hybrids and derivatives of the minimum."""
