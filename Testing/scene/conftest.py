import host.application  # noqa: F401  (the modules under test import the stand-ins)
