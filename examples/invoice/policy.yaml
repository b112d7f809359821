version: 1
scope:
  - {type: http, host: billing.internal, methods: [GET], paths: ["/invoices/**"]}
  - {type: fs, mount: /tmp, mode: write}
upstreams:
  billing.internal:
    origin: http://127.0.0.1:8081 # the demo puts the service's real port here
    credential: {secret: billing, header: Authorization, prefix: "Bearer "}
