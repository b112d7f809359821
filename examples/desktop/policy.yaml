version: 1
scope:
  - {type: desktop, actions: [launch, screenshot, pointer, keyboard, clipboard], apps: [l3afpad, xterm]}
budget:
  max_ttl: 5m
