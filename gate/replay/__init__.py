"""`gate replay`: a stored trial again, with the replies that its model gave."""
