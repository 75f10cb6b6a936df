"""The rules that look at a whole run. Each `RunRule` in these modules is applied, with no list to add it to."""
