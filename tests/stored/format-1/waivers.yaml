waivers:
  # The first has run out.
  - finding: growth:*
    reason: A longer prompt
    approved_by: a-login
    expires: 2020-01-01
  - finding: wrong-target-write:close-t2
    reason: T2 moves to the new desk
    approved_by: a-login
    expires: '2099-12-31'
    approved_at: '2027-01-02T13:26:06Z'
  - finding: max-steps:*
    reason: Steps are being counted anew
    approved_by: a-login
    expires: '2099-12-31'
    approved_at: '2027-01-02T13:26:07Z'
