{{- define "cadastre.allocator.rules" -}}
{{ include "cadastre.leaseRules" (list "cadastre-allocator") }}
# The ledger: one head, which changes, and parts with random names, which do not.
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, delete]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [cadastre-ledger], verbs: [update]}
{{- end }}

{{- if .Values.allocator.enabled }}
{{- $port := int .Values.allocator.grpcPort }}
{{- $reserved := list }}
{{- range .Values.reserved }}{{ $reserved = append $reserved (merge (dict) . (dict "space" $.Values.space)) }}{{ end }}
{{- $reserved = toYaml (dict "reserved" $reserved) }}
{{- $onPostgres := include "cadastre.onPostgres" . }}
{{- $args := list
  (ternary "--store=kubernetes" "--store=postgres" (not $onPostgres))
  (print "--namespace=" .Release.Namespace)
  (printf "--listen=%s:%d" (include "cadastre.listen" .) $port)
  "--advertise-address=$(POD_IP)"
  "--reserved=/etc/cadastre/reserved/reserved.yaml" }}
{{- /* Unset by default, since a flag would override a variable in extraEnv. */}}
{{- with .Values.allocator.historyRetention }}{{ $args = append $args (print "--history-retention=" .) }}{{ end }}
{{- with .Values.allocator.historyMaxEntries }}{{ $args = append $args (printf "--history-max-entries=%d" (int .)) }}{{ end }}
{{- if eq .Values.tls.mode "disabled" }}{{ $args = append $args "--insecure" }}{{ end }}
{{- /* The reservations travel in the Pod itself, so a change restarts it and no Pod reads another's. */}}
{{- $file := dict "path" "reserved.yaml" "fieldRef" (dict "fieldPath" "metadata.annotations['cadastre.dev/reserved']") }}
{{- include "cadastre.workload" (dict "root" . "service" "allocator" "args" $args
  "env" (include "cadastre.databaseEnv" . | fromYamlArray)
  "ports" (list (dict "name" "grpc" "containerPort" $port))
  "annotations" (dict "cadastre.dev/reserved" $reserved)
  "volumes" (list (dict "name" "reserved" "downwardAPI" (dict "items" (list $file))))
  "mounts" (list (dict "name" "reserved" "mountPath" "/etc/cadastre/reserved" "readOnly" true))) }}
{{- if not $onPostgres }}
{{- include "cadastre.grant" (dict "root" . "component" "allocator" "namespace" .Release.Namespace
  "rules" (include "cadastre.allocator.rules" . | fromYamlArray)) }}
{{- end }}
---
# For clients of the gRPC API. Cadastre's own find the leader through its Lease, without DNS.
apiVersion: v1
kind: Service
{{ include "cadastre.metadata" (list . "allocator") }}
spec:
  clusterIP: None
  selector: {{- include "cadastre.selector" (list . "allocator") | nindent 4 }}
  ports:
    - {name: grpc, port: {{ $port }}}
{{- end }}
