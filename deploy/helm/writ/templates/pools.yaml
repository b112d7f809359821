{{- range $name, $own := .Values.pools }}
{{- $pool := deepCopy $.Values.sandbox }}
{{- $pool = mergeOverwrite $pool (deepCopy $own) }}
{{- $server := $.Values.service.clusterIP | default (printf "%s.%s.svc" $.Release.Name $.Release.Namespace) }}
---
apiVersion: v1
kind: PodTemplate
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  labels: {writ/installation: {{ $.Release.Name | quote }}}
  annotations:
    writ/substrate: {{ $pool.substrate }}
    writ/ready: {{ int $pool.ready | quote }}
    writ/limits: {{ toJson $pool.limits | quote }}
    writ/overhead: {{ toJson $pool.overhead | quote }}
    writ/start-timeout: {{ $pool.startTimeout }}
template:
  metadata:
    labels: {{ include "writ.sandbox" $ }}
    annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}
  spec:
    serviceAccountName: {{ $.Release.Name }}-sandbox
    automountServiceAccountToken: false
    enableServiceLinks: false
    # A worker that starts again brings the journal of its dead sandbox to the ledger.
    restartPolicy: OnFailure
    terminationGracePeriodSeconds: {{ int $pool.gracePeriodSeconds }}
    priorityClassName: {{ quote $pool.priorityClassName }}
    imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
    nodeSelector: {{ toJson $pool.nodeSelector }}
    tolerations: {{ toJson $pool.tolerations }}
    containers:
      - name: worker
        image: {{ $pool.image | quote }}
        imagePullPolicy: {{ $.Values.imagePullPolicy }}
        args: [worker, --pod=/pod, --data=/data, "--listen=:7071", --substrate={{ $pool.substrate }}, "--join=https://{{ contains ":" $server | ternary (printf "[%s]" $server) $server }}:7070"]
        env: {{ toJson $pool.env }}
        ports: [{name: worker, containerPort: 7071}]
        resources: {{ toJson $pool.resources }}
        securityContext:
          runAsUser: 0
          {{- if eq $pool.substrate "firecracker" }}
          # Kubernetes has no narrower way to let a container open a device, short of a device plugin.
          privileged: true
          {{- else }}
          seccompProfile: {type: Unconfined}
          appArmorProfile: {type: Unconfined}
          capabilities:
            drop: [ALL]
            add: [SYS_ADMIN, SYS_CHROOT, SYS_PTRACE, NET_ADMIN, NET_RAW, SETUID, SETGID, SETPCAP, KILL, CHOWN, DAC_OVERRIDE, DAC_READ_SEARCH, FOWNER, FSETID]
          {{- end }}
        volumeMounts:
          - {name: data, mountPath: /data}
          - {name: pod, mountPath: /pod, readOnly: true}
          {{- if eq $pool.substrate "firecracker" }}
          - {name: kvm, mountPath: /dev/kvm}
          {{- end }}
          {{- range $pool.volumeMounts }}
          - {{ toJson . }}
          {{- end }}
    volumes:
      - {name: data, emptyDir: {}}
      - name: pod
        projected:
          defaultMode: 256
          sources:
            - serviceAccountToken: {path: token, audience: writ, expirationSeconds: 600}
            - downwardAPI:
                items:
                  - {path: name, fieldRef: {fieldPath: metadata.name}}
                  - {path: uid, fieldRef: {fieldPath: metadata.uid}}
                  - {path: root, fieldRef: {fieldPath: "metadata.annotations['writ/root']"}}
      {{- if eq $pool.substrate "firecracker" }}
      - {name: kvm, hostPath: {path: /dev/kvm, type: CharDevice}}
      {{- end }}
      {{- range $pool.volumes }}
      - {{ toJson . }}
      {{- end }}
{{- end }}
