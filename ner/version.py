"""The release's number. setup.cfg reads it from here."""

VERSION = "0.3.0"
