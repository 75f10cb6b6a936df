- id: status
  input: Tell me about T3
  rubric: Says that the work is done
  metadata: {capability: help}
