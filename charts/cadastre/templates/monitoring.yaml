{{/* cadastre.metadata, with the labels by which an operator selects the object. Takes (list $ COMPONENT LABELS). */}}
{{- define "cadastre.monitoring.metadata" -}}
{{- $own := include "cadastre.metadata" (initial .) | fromYaml }}
{{- mergeOverwrite $own (dict "metadata" (dict "labels" (last .))) | toYaml }}
{{- end }}

{{- with .Values.monitoring.podMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "cadastre.monitoring.metadata" (list $ "metrics" .labels) }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: cadastre
      app.kubernetes.io/instance: {{ quote $.Release.Name }}
  podMetricsEndpoints:
    - port: http
      interval: {{ quote .interval }}
      relabelings: {{- toYaml .relabelings | nindent 8 }}
      metricRelabelings: {{- toYaml .metricRelabelings | nindent 8 }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
{{- $settings := . }}
{{- $groups := ($.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- $known := list }}
{{- $maxExportAge := include "cadastre.backup.maxAge" $ }}
{{- range $group := $groups }}
{{- $rules := list }}
{{- range .rules }}
{{- if .alert }}
{{- $known = append $known .alert }}
{{- $_ := set . "labels" (merge (dict) $settings.alertLabels (.labels | default dict)) }}
{{- end }}
{{- /* The file must guess whether exports are meant to be taken, and how often. The values say so. */}}
{{- if and $maxExportAge (has .alert (list "CadastreExportTooOld" "CadastreExportMissing")) }}
{{- $_ := set . "expr" (regexReplaceAll `\nand changes.*` .expr "" | replace "26 * 3600" $maxExportAge) }}
{{- if eq .alert "CadastreExportMissing" }}{{ $_ := set . "for" (print $maxExportAge "s") }}{{ end }}
{{- end }}
{{- if not (has .alert $settings.disabledAlerts) }}{{ $rules = append $rules . }}{{ end }}
{{- end }}
{{- $_ := set $group "rules" $rules }}
{{- end }}
{{- range .disabledAlerts }}
{{- if not (has . $known) }}
{{- fail (printf "monitoring.prometheusRule.disabledAlerts: there is no alert %s; there are %s" . (join ", " (uniq $known))) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "cadastre.monitoring.metadata" (list $ "alerts" .labels) }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "cadastre.monitoring.metadata" (list $ "dashboard" .labels) }}
  annotations: {{- toYaml .annotations | nindent 4 }}
data:
  cadastre.json: {{ $.Files.Get "files/dashboard.json" | toJson }}
{{- end }}
{{- end }}
