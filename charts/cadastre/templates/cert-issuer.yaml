{{- if eq .Values.tls.mode "generated" }}
{{- $names := .Values.tls.secretNames }}
{{- $args := list (print "--namespace=" .Release.Namespace) (print "--lifetime=" .Values.tls.lifetime) }}
{{- $secrets := list }}
{{- range list "ca" "allocator" "admin" "reader" }}
{{- $args = append $args (printf "--%s-secret=%s" . (get $names .)) }}
{{- $secrets = append $secrets (get $names .) }}
{{- end }}
{{- range include "cadastre.controllers" . | fromJsonArray }}
{{- $args = append $args (printf "--manager=%s/%s=%s" $.Values.clusterName (kebabcase .) (get $names .)) }}
{{- $secrets = append $secrets (get $names .) }}
{{- end }}
{{- include "cadastre.workload" (dict "root" . "service" "certIssuer" "args" $args) }}
{{- include "cadastre.grant" (dict "root" . "component" "cert-issuer" "namespace" .Release.Namespace "rules" (list
  (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" $secrets "verbs" (list "get" "create" "patch")))) }}
{{- end }}
