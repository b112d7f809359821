{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
spec:
  podSelector:
    matchLabels: {{ include "writ.server" . }}
  policyTypes: [Ingress]
  ingress:
    - {ports: [{port: 7070}], from: [{podSelector: {matchLabels: {{ include "writ.sandbox" . }}}}]}
    - {ports: [{port: 7070}], from: {{ toJson .Values.networkPolicy.apiFrom }}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-sandbox
spec:
  podSelector:
    matchLabels: {{ include "writ.sandbox" . }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.sandboxEgress }}, Egress{{ end }}]
  ingress:
    - {ports: [{port: 7071}], from: [{podSelector: {matchLabels: {{ include "writ.server" . }}}}]}
  {{- with .Values.networkPolicy.sandboxEgress }}
  egress:
    - {ports: [{port: 7070}], to: [{podSelector: {matchLabels: {{ include "writ.server" $ }}}}]}
    {{- range . }}
    - {{ toJson . }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if .Values.ingress.enabled }}
{{- if not .Values.ingress.hosts }}{{ fail "ingress.hosts must name at least one host" }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ .Release.Name }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls: [{hosts: {{ toJson .Values.ingress.hosts }}, secretName: {{ quote .Values.ingress.tlsSecret }}}]
  rules:
    {{- range .Values.ingress.hosts }}
    - host: {{ quote . }}
      http:
        paths: [{path: /, pathType: Prefix, backend: {service: {name: {{ $.Release.Name }}, port: {name: https}}}}]
    {{- end }}
{{- end }}
