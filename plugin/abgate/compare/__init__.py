"""Typed results side by side, and gates for CI."""
