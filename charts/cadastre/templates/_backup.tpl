{{/*
The backup's values over their defaults, as JSON. `helm upgrade --reuse-values` does not read this
chart's values.yaml, so after a release that had no backup block, the defaults must come from here.
*/}}
{{- define "cadastre.backup.settings" -}}
{{- $given := .Values.backup | default dict }}
{{- $storage := include "cadastre.storage" (list $given.storage "5Gi") | fromJson }}
{{- $own := dict "enabled" false "schedule" "17 * * * *" "timeZone" "" "suspend" false "keep" 48
  "startingDeadlineSeconds" 1800 "activeDeadlineSeconds" 900 "hostNetwork" false "priorityClassName" "" }}
{{- $settings := deepCopy .Values.defaults }}
{{- $tolerations := include "cadastre.ordinaryTolerations" . | fromJsonArray }}
{{- range list (dict "tolerations" $tolerations) $own $given (dict "storage" $storage) }}
{{- range $key, $value := . }}{{ $_ := set $settings $key $value }}{{ end }}
{{- end }}
{{- toJson $settings }}
{{- end }}

{{/* How many seconds old the last export may be, or nothing if the values promise no exports. */}}
{{- define "cadastre.backup.maxAge" -}}
{{- $backup := include "cadastre.backup.settings" . | fromJson }}
{{- $given := .Values.monitoring.prometheusRule.maxExportAge }}
{{- if $given }}
{{- mul (regexFind "^[0-9]+" $given | atoi) (ternary 3600 60 (hasSuffix "h" $given)) }}
{{- else if not $backup.enabled }}
{{- else if regexMatch `^(@hourly|\S+( +[*?]){4})$` $backup.schedule }}
{{- mul 3 3600 }}
{{- else if regexMatch `^(@daily|@midnight|\S+ +\S+( +[*?]){3})$` $backup.schedule }}
{{- mul 26 3600 }}
{{- else }}
{{- fail (printf "backup.schedule %q may skip a day: set monitoring.prometheusRule.maxExportAge to more than its longest pause, as in 170h" $backup.schedule) }}
{{- end }}
{{- end }}
