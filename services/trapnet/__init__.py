"""An open platform for mosquito trap networks."""
