apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{ include "writ.server" . }}
spec:
  replicas: {{ .Values.replicas }}
  # Without a replica for longer than a lease, every sandbox stalls.
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector:
    matchLabels: {{ include "writ.server" . }}
  template:
    metadata:
      labels: {{ include "writ.server" . }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {{ include "writ.server" . }}}}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: writ
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - serve
            - --listen=:7070
            - --data=/data
            - --no-worker
            - --kubernetes={{ .Release.Name }}
            - --master-key=/keys/master.key
            - --admin-key=/keys/admin.key
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --lease={{ .Values.lease }}
            - --give-up={{ .Values.giveUp }}
            - {{ required "s3.url must say where snapshots are kept" .Values.s3.url | print "--blobs=" | quote }}
            {{- with .Values.portsURL }}
            - {{ print "--ports-url=" . | quote }}
            {{- end }}
            {{- with .Values.publicURL }}
            - {{ print "--public-url=" . | quote }}
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: TMPDIR, value: /data}
            - name: WRIT_DATABASE
              valueFrom: {secretKeyRef: {name: {{ required "postgres.secret must name a Secret with the database's url" .Values.postgres.secret | quote }}, key: url}}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          {{- with .Values.s3.secret }}
          envFrom: [{secretRef: {name: {{ quote . }}}}]
          {{- end }}
          ports: [{name: https, containerPort: 7070}]
          # It answers once the database has been migrated, which may take minutes.
          startupProbe: {httpGet: {path: /healthz, port: https, scheme: HTTPS}, periodSeconds: 1, timeoutSeconds: 3, failureThreshold: 330}
          readinessProbe: {httpGet: {path: /healthz, port: https, scheme: HTTPS}, periodSeconds: 3, timeoutSeconds: 3}
          livenessProbe: {httpGet: {path: /healthz, port: https, scheme: HTTPS}, periodSeconds: 10, timeoutSeconds: 5}
          # New calls stop coming before it stops.
          lifecycle: {preStop: {sleep: {seconds: 3}}}
          resources: {{ toJson .Values.resources }}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: keys, secret: {secretName: {{ .Values.keys.secret | default (print .Release.Name "-keys") | quote }}, defaultMode: 288}}
        - {name: tls, secret: {secretName: {{ .Values.tls.secret | default (print .Release.Name "-tls") | quote }}, defaultMode: 288}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{ include "writ.server" . }}
spec:
  {{- with .Values.service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector: {{ include "writ.server" . }}
  ports: [{name: https, port: 7070, targetPort: https, appProtocol: https}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{ include "writ.server" . }}
