{{- define "cadastre.ipRepair.rules" -}}
- {apiGroups: [""], resources: [services], verbs: [get, list, watch]}
- {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list, watch]}
- {apiGroups: [networking.k8s.io], resources: [ipaddresses], verbs: [get, list, watch, create, patch, delete]}
{{- end }}

{{- if .Values.ipRepair.enabled }}
{{- include "cadastre.controller" (dict "root" . "service" "ipRepair" "args" list
  "rules" (include "cadastre.ipRepair.rules" . | fromYamlArray)) }}
{{- end }}
