name: reminders
description: Find the overdue invoices, ask whether to chase them, and put a reminder for each in the outbox.
input:
  type: Ledger
  required: [invoices, today]
  optional: [grace_days]
  input_schema:
    type: object
    properties:
      invoices:
        type: array
        items: {type: object, required: [number, customer, cents, due]}
      today: {type: string, description: "A date, such as 2026-03-20"}
      grace_days: {type: integer, minimum: 0}
nodes:
  - id: overdue
    kind: pure_function
    description: Keep the unpaid invoices that are past their date.
    impl: extracted/invoices.py:overdue
    inputs:
      invoices: pipeline.input.invoices
      today: pipeline.input.today
      grace_days: pipeline.input.grace_days
  - id: draft
    kind: pure_function
    description: Word one reminder.
    impl: extracted/invoices.py:draft
    fan_out: true
    inputs: {invoice: overdue.output}
    constants: {currency: EUR}
  - id: review
    kind: hitl_gate
    description: Send these reminders?
    signal: reviewed
    timeout: 2d
    when: overdue.output
    inputs: {reminders: draft.output}
    output: {approved: bool}
  - id: send
    kind: external_call
    description: Add one reminder to outbox.txt.
    impl: extracted/invoices.py:send
    fan_out: true
    when: review.output.approved
    inputs: {reminder: draft.output}
    timeout: 30s
    retry: {max: 2, retry_on: [OSError]}
edges:
  - {from: overdue, to: draft, fan_out: true}
  - {from: draft, to: review}
  - {from: review, to: send}
exit_nodes: [send]
