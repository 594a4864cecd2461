"""Regions as sets of columns: parcels, spheres and discs, and reading them in chunks."""
