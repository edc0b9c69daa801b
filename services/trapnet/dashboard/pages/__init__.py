"""A module for each page. Importing one serves it."""
