{{- $settings := include "cadastre.backup.settings" . | fromJson }}
{{- if $settings.enabled }}
{{- $id := list . "backup" }}
{{- $storage := $settings.storage }}
{{- /* Any replica refers it to the leader, so it needs nothing of the Kubernetes API. */}}
{{- $service := printf "cadastre-allocator.%s.svc:%d" .Release.Namespace (int .Values.allocator.grpcPort) }}
{{- $allocator := ternary $service (join "," .Values.allocator.externalURLs) .Values.allocator.enabled }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "cadastre.metadata" $id }}
  {{- with $settings.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- include "cadastre.claim" (list . "backup" $storage) }}
---
apiVersion: batch/v1
kind: CronJob
{{ include "cadastre.metadata" $id }}
spec:
  schedule: {{ quote $settings.schedule }}
  {{- with $settings.timeZone }}
  timeZone: {{ quote . }}
  {{- end }}
  suspend: {{ $settings.suspend }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: {{ int $settings.startingDeadlineSeconds }}
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 1
  jobTemplate:
    metadata:
      labels: {{- include "cadastre.selector" $id | nindent 8 }}
    spec:
      # Enough to outlast a change of leader.
      backoffLimit: 3
      activeDeadlineSeconds: {{ int $settings.activeDeadlineSeconds }}
      template:
        {{- include "cadastre.pod" (dict "root" . "service" "backup" "settings" $settings "job" true "ownsVolume" true
          "args" (list "export" "/backups" (printf "--keep=%d" (int $settings.keep)) (print "--allocator=" $allocator))
          "volumes" (list (dict "name" "backups" "persistentVolumeClaim" (dict "claimName" ($storage.existingClaim | default "cadastre-backup"))))
          "mounts" (list (dict "name" "backups" "mountPath" "/backups"))) | nindent 8 }}
{{- end }}
