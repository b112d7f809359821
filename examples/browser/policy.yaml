version: 1
scope:
  - {type: browser, actions: [navigate], urls: [shop.internal/pricing]}
every_step:
  - {type: fs, mount: /work, mode: write}
budget: {max_ttl: 5m}
escalation:
  - name: orders-need-a-person
    within: [{type: browser, actions: [submit], urls: [shop.internal/order]}]
    decision: ask
upstreams:
  shop.internal:
    origin: http://127.0.0.1:8081
    credential: {secret: shop-session, header: Cookie, prefix: "session="}
