{{- $history := include "cadastre.history" . | fromJson }}
{{- if $history.enabled }}
{{- $port := int $history.grpcPort }}
{{- $args := list (printf "--listen=%s:%d" (include "cadastre.listen" .) $port) (print "--retention=" $history.retention) }}
{{- if eq .Values.tls.mode "disabled" }}{{ $args = append $args "--insecure" }}{{ end }}
{{- $store := dict "env" (include "cadastre.databaseEnv" $history.database | fromYamlArray) }}
{{- if not $history.database.secretName }}
{{- $args = append $args "--database=/history/history.db" }}
{{- $claim := dict "claimName" ($history.storage.existingClaim | default "cadastre-ip-history") }}
{{- $store = dict "ownsVolume" true "volumes" (list (dict "name" "history" "persistentVolumeClaim" $claim))
  "mounts" (list (dict "name" "history" "mountPath" "/history")) }}
{{- include "cadastre.claim" (list . "ip-history" $history.storage) }}
{{- end }}
{{- include "cadastre.controller" (merge $store (dict "root" . "service" "ipHistory" "mode" "observe" "args" $args
  "ports" (list (dict "name" "grpc" "containerPort" $port))
  "rules" (list (dict "apiGroups" (list "") "resources" (list "pods" "nodes" "services") "verbs" (list "list" "watch"))))) }}
{{- include "cadastre.grpcService" (list . "ip-history" $port) }}
{{- end }}
