"""Logic and plumbing that the services share."""
