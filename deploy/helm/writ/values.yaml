# docs/kubernetes.md explains these.

replicas: 2
image: localhost/writ:dev
imagePullPolicy: IfNotPresent
imagePullSecrets: []
resources:
  requests: {cpu: 500m, memory: 256Mi}
nodeSelector: {}
tolerations: []
# More flags and variables for writ serve, such as --default-policy=NAME.
args: []
env: []
lease: 10s
giveUp: 1m
# Where people reach the API and the console, as in https://writ.example.com.
publicURL: ""
# Where service ports are reached, as in https://*.ports.example.com.
portsURL: ""

postgres:
  # A Secret whose key "url" is postgres://USER:PASSWORD@HOST:PORT/NAME.
  secret: ""
s3:
  # s3://BUCKET/PREFIX?endpoint=URL&region=NAME
  url: ""
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  secret: ""
keys:
  # A Secret with master.key and admin.key. Without one the chart makes it, and keeps it when it is uninstalled.
  secret: ""
tls:
  # A kubernetes.io/tls Secret. Without one the chart makes it, with a ca.crt, for the Service's names and these addresses.
  secret: ""
  addresses: [127.0.0.1]

service:
  # With an address, pods join without DNS.
  clusterIP: ""
ingress:
  enabled: false
  className: ""
  hosts: []
  tlsSecret: ""
  # The back end speaks TLS, and carries uploads and long streams.
  annotations:
    nginx.ingress.kubernetes.io/backend-protocol: HTTPS
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
networkPolicy:
  enabled: true
  # Peers that may call the API, besides sandbox pods. None means any.
  apiFrom: []
  # Egress rules for sandbox pods, besides the replicas. None means any; the gateway still decides.
  sandboxEgress: []

# What all pools have. A pool can change any of it.
sandbox:
  substrate: gvisor
  image: localhost/writ-sandbox:dev
  # How many pods wait, for sandboxes with these limits.
  ready: 2
  limits: {cpus: 2, memory_mb: 2048, disk_mb: 4096}
  startTimeout: 2m
  gracePeriodSeconds: 120
  # A pod's limits are its sandbox's and these, for Writ and the template's image.
  overhead: {cpus: 0.1, memory_mb: 192, disk_mb: 8192}
  # Without requests, Kubernetes reserves all of those limits.
  resources: {}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  env: []
  volumes: []
  volumeMounts: []

pools:
  gvisor: {}
