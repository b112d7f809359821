# Laid over values.yaml to run every sandbox in a microVM. ./show adds the directory that has Firecracker and the kernel.
resources:
  requests: {cpu: 100m}
pools:
  gvisor: null
  firecracker:
    ready: 1
    limits: {memory_mb: 320}
    resources:
      requests: {cpu: 100m}
    env: [{name: WRIT_FIRECRACKER, value: /vm/firecracker}, {name: WRIT_KERNEL, value: /vm/kernel}]
    volumeMounts: [{name: vm, mountPath: /vm, readOnly: true}]
