"""The figures that production is watched by, and the tests that tell a change from chance."""
