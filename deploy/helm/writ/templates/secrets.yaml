{{- if not .Values.keys.secret }}
{{- $name := print .Release.Name "-keys" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  annotations: {helm.sh/resource-policy: keep}
{{- with (lookup "v1" "Secret" .Release.Namespace $name).data }}
data: {{ toJson . }}
{{- else }}
data:
  master.key: {{ dict "version" 1 "key" (randBytes 32) | toJson | b64enc }}
  admin.key: {{ randBytes 32 | sha256sum | trunc 40 | print "e2b_" | b64enc }}
{{- end }}
{{- end }}
{{- if not .Values.tls.secret }}
{{- $name := print .Release.Name "-tls" }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}
{{- with (lookup "v1" "Secret" .Release.Namespace $name).data }}
data: {{ toJson . }}
{{- else }}
{{- $service := printf "%s.%s.svc" .Release.Name .Release.Namespace }}
{{- $names := concat (list .Release.Name $service (print $service ".cluster.local") "localhost") .Values.ingress.hosts }}
{{- $root := genCA "Writ API" 3650 }}
{{- $leaf := genSignedCert .Release.Name (append .Values.tls.addresses .Values.service.clusterIP | compact) $names 3650 $root }}
data: {ca.crt: {{ b64enc $root.Cert }}, tls.crt: {{ b64enc $leaf.Cert }}, tls.key: {{ b64enc $leaf.Key }}}
{{- end }}
{{- end }}
