"""The traces that wait for a person, and the cases that are made from them."""
