"""The loop: ask the verdict which trials it wants, run them, grade them, store them."""
