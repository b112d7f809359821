version: 1
standing:
  - {type: fs, mount: /work, mode: write}
  - {type: port, ports: [8000]}
scope:
  - {type: http, host: counter.internal, methods: [GET], paths: ["/"]}
budget: {max_ttl: 30m}
upstreams:
  counter.internal:
    origin: http://127.0.0.1:8081 # the driver puts its own port here
