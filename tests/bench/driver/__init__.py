"""The driver behind `make bench`."""
