{{- /* They are templates because Helm never upgrades what is in a chart's crds/ folder. */}}
{{- if .Values.crds.enabled }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $annotations := include "cadastre.firstInstallHook" (list $ $crd.spec.names.plural 0) | fromYaml }}
{{- if $.Values.crds.keep }}
{{- $annotations = merge $annotations (include "cadastre.keep" $ | fromYaml) }}
{{- end }}
{{- $labels := include "cadastre.labels" (list $ "crds") | fromYaml }}
---
{{ merge $crd (dict "metadata" (dict "labels" $labels "annotations" $annotations)) | toYaml }}
{{- end }}
{{- end }}
