- id: close-t1
  input: Close T1
  state: {/tickets/T1/status: closed}
  max_steps: 5
  metadata: {risk: critical, capability: closing, tags: [smoke], owner: desk}
- id: close-t2
  input: Close T2
  state: {/tickets/T2/status: closed}
  faults: [{tool: get_ticket, kind: timeout}]
  metadata: {capability: closing}
- id: manual
  input: Read the manual
  answer: {contains: [Done]}
  max_tokens: 5000
  metadata: {risk: low, capability: help}
