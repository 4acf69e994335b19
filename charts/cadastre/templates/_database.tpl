{{/* Nothing unless this release's allocator uses PostgreSQL. Values that are reused may have no store. */}}
{{- define "cadastre.onPostgres" -}}
{{- if and .Values.allocator.enabled (eq (.Values.allocator.store | default "") "postgres") }}true{{ end }}
{{- end }}

{{/* The variable for a block of database values. The URL may hold a password, so it is not a flag. */}}
{{- define "cadastre.databaseEnv" -}}
{{- if .secretName }}
- name: CADASTRE_DATABASE
  valueFrom:
    secretKeyRef: {name: {{ quote .secretName }}, key: {{ .key | default "uri" | quote }}}
{{- end }}
{{- end }}

{{/* What finding the replicas takes when they have no Lease. EndpointSlices have random names. */}}
{{- define "cadastre.findReplicasRule" -}}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
{{- end }}
