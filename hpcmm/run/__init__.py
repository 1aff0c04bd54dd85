"""Wires the parts together: one module for each job that needs several packages."""
