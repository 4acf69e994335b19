{{- /* They are kept, because deleting an IPAMPool takes its addresses back from every tenant. */}}
{{- range $key, $kind := dict "nodeCIDRPools" "NodeCIDRPool" "loadBalancerPools" "LoadBalancerPool" "ipamPools" "IPAMPool" }}
{{- range $name, $spec := get $.Values.pools $key | default dict }}
---
apiVersion: cadastre.dev/v1
kind: {{ $kind }}
metadata:
  name: {{ quote $name }}
  labels: {{- include "cadastre.labels" (list $ "pools") | nindent 4 }}
  annotations:
    {{- include "cadastre.keep" $ | nindent 4 }}
    {{- include "cadastre.firstInstallHook" (list $ (lower $key) 1) | nindent 4 }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
