"""A worker for τ²-bench's telecom, retail and airline environments."""
