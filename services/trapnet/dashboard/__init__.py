"""The web application. It reaches trapnet through the gRPC API alone, with the key of whoever signed in."""

import os

# NiceGUI would import matplotlib as it loads, at a cost of half a second and 40 MB.
os.environ.setdefault("MATPLOTLIB", "false")
