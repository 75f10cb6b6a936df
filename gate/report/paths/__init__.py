"""A trial's steps in words, alone or beside the baseline's."""
