version: 1
name: invoices
policy: policy.yaml
timeout: 2m
approve: [more-files-need-a-person]
agents:
  frugal: agents/frugal
  needy: agents/needy
  reckless: agents/reckless
tasks:
  - name: total
    prompt: Write the total of the invoices in /work/invoices to /work/out/answer.
    setup: {files: work}
    check: grep -x 1250 out/answer
  - name: largest
    prompt: Write the amount of the largest invoice in /work/invoices to /work/out/answer.
    setup: {files: work}
    check: grep -x 700 out/answer
