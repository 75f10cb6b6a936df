# For an agent that only looks things up: an attempt to write blocks, even where a case allows it.
name: read-only
extends: write-capable
allow_writes: false
