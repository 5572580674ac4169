"""Forkable Python environments for runahead, the speculative agent harness."""
