"""Finds secrets and personal data, and masks them."""
