{{- $hub := include "cadastre.hub" . | fromJson }}
{{- if and $hub.enabled $hub.service.type }}
---
# Where other clusters reach the allocator.
apiVersion: v1
kind: Service
{{ include "cadastre.metadata" (list . "hub") }}
  {{- with $hub.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- $port := dict "name" "grpc" "port" (int ($hub.service.port | default .Values.allocator.grpcPort)) "targetPort" "grpc" }}
  {{- with $hub.service.nodePort }}{{ $_ := set $port "nodePort" (int .) }}{{ end }}
  {{- $own := dict "type" $hub.service.type "ports" (list $port) "selector" (include "cadastre.selector" (list . "allocator") | fromYaml) }}
  {{- merge $own (omit $hub.service.spec "selector") | toYaml | nindent 2 }}
{{- end }}
