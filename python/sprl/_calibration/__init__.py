"""Chooses every option that the user left unset. docs/how-it-works.md explains the method."""
