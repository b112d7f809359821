apiVersion: v2
name: writ
description: Sandboxes for AI agents, each execution in a pod of its own
version: 0.1.0
kubeVersion: ">=1.30.0-0"
