version: 1
scope:
  - {type: fs, mount: /work/invoices, mode: read}
  - {type: fs, mount: /work/out, mode: write}
forbid:
  - {type: http, host: billing.internal, methods: [DELETE]}
budget: {steps: 10, escalations: 3}
escalation:
  - name: more-files-need-a-person
    within: [{type: fs, mount: /work, mode: write}]
    decision: ask
