"""What the formats share: messages, calls, conversations and spans, built into a trial."""
