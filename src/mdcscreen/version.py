"""The version, which the package and the report both show."""

__version__ = "0.3.0"
