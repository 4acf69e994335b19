{{- define "cadastre.nodeSync.rules" -}}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
{{- end }}

{{- if .Values.nodeSync.enabled }}
{{- include "cadastre.azureController" (dict "root" . "service" "nodeSync" "args" list
  "rules" (include "cadastre.nodeSync.rules" . | fromYamlArray)) }}
{{- end }}
