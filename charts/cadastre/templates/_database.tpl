{{/* Nothing unless this release's allocator uses PostgreSQL. Values that are reused may have no store. */}}
{{- define "cadastre.onPostgres" -}}
{{- if and .Values.allocator.enabled (eq (.Values.allocator.store | default "") "postgres") }}true{{ end }}
{{- end }}

{{/* The allocator's variables for its database. The URL may hold a password, so it is not a flag. */}}
{{- define "cadastre.databaseEnv" -}}
{{- $database := .Values.allocator.database | default dict }}
{{- if include "cadastre.onPostgres" . }}
- name: CADASTRE_DATABASE
  valueFrom:
    secretKeyRef: {name: {{ quote $database.secretName }}, key: {{ $database.key | default "uri" | quote }}}
{{- end }}
{{- end }}

{{/* What finding the replicas takes when they have no Lease. EndpointSlices have random names. */}}
{{- define "cadastre.findReplicasRule" -}}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
{{- end }}
