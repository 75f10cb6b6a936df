"""Decides a stored run again with the base's rules and the waiver comments, and tells GitHub."""
