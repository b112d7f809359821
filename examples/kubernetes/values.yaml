# The cluster has no DNS, no registry and two processors.
service: {clusterIP: 10.96.0.70}
imagePullPolicy: Never
resources:
  requests: {cpu: 200m, memory: 64Mi}
postgres: {secret: postgres}
s3: {secret: s3}
sandbox:
  ready: 1
  resources:
    requests: {cpu: 200m, memory: 128Mi, ephemeral-storage: 100Mi}
# These are only put to the API server: nothing here serves an ingress or enforces a NetworkPolicy, and no sandbox asks for that pool.
ingress: {enabled: true, hosts: [writ.example.com]}
pools:
  firecracker: {substrate: firecracker, ready: 0}
