{{/* A block of storage values over their defaults, as JSON. Takes (list BLOCK DEFAULT-SIZE). */}}
{{- define "cadastre.storage" -}}
{{- $storage := dict "size" (last .) "storageClassName" "" "accessModes" (list "ReadWriteOnce") "existingClaim" "" }}
{{- range $key, $value := first . }}{{ $_ := set $storage $key $value }}{{ end }}
{{- toJson $storage }}
{{- end }}

{{/* A component's claim, unless its storage names an existing one. Takes (list $ COMPONENT STORAGE). */}}
{{- define "cadastre.claim" -}}
{{- $storage := last . }}
{{- if not $storage.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "cadastre.metadata" (initial .) }}
  annotations: {{- include "cadastre.keep" . | nindent 4 }}
spec:
  accessModes: {{ toJson $storage.accessModes }}
  {{- with $storage.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $storage.size }}}
{{- end }}
{{- end }}
