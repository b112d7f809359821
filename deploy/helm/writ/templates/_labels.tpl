{{- define "writ.server" -}}
{app.kubernetes.io/name: writ, app.kubernetes.io/instance: {{ .Release.Name | quote }}, app.kubernetes.io/component: server}
{{- end }}

{{- define "writ.sandbox" -}}
{app.kubernetes.io/name: writ, app.kubernetes.io/instance: {{ .Release.Name | quote }}, app.kubernetes.io/component: sandbox}
{{- end }}
