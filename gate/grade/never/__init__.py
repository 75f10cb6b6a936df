"""The "Never" rules that one trial can break: one file each, with the case keys that only it reads."""
