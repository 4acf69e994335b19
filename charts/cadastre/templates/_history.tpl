{{/* The values under ipHistory, as JSON. After `helm upgrade --reuse-values` any of them may be missing. */}}
{{- define "cadastre.history" -}}
{{- $given := .Values.ipHistory | default dict }}
{{- $own := dict "enabled" false "replicas" 1 "grpcPort" 7430 "httpPort" 7431 "hostNetwork" false "priorityClassName" ""
  "resources" (dict "requests" (dict "cpu" "50m" "memory" "128Mi")) "retention" "90d"
  "tolerations" (include "cadastre.ordinaryTolerations" . | fromJsonArray) }}
{{- range $key, $value := $given }}{{ $_ := set $own $key $value }}{{ end }}
{{- $_ := set $own "database" (merge (dict) ($given.database | default dict) (dict "secretName" "" "key" "uri")) }}
{{- $_ := set $own "storage" (include "cadastre.storage" (list $given.storage "20Gi") | fromJson) }}
{{- toJson $own }}
{{- end }}
