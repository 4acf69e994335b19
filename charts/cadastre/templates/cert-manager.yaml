{{/* Takes (list $ KEY-OF-ITS-SECRET-NAME SPEC). */}}
{{- define "cadastre.certificate" -}}
{{- $ := first . }}
{{- $key := index . 1 }}
{{- $shared := dict "secretName" (include "cadastre.secretName" (initial .)) "duration" $.Values.tls.lifetime "privateKey" (dict "algorithm" "ECDSA" "encoding" "PKCS8") }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "cadastre.metadata" (list $ (kebabcase $key)) }}
spec: {{- merge (last .) $shared | toYaml | nindent 2 }}
{{- end }}

{{- if eq .Values.tls.mode "certManager" }}
{{- $issuer := .Values.tls.certManager.issuerRef }}
{{- if not $issuer }}
{{- $issuer = dict "name" "cadastre-ca" }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "cadastre.metadata" (list . "self-signed") }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "cadastre.metadata" (list . "ca") }}
spec:
  ca: {secretName: {{ quote .Values.tls.secretNames.ca }}}
{{- /* It keeps its key, so that old and new certificates trust each other across a renewal. */}}
{{- include "cadastre.certificate" (list . "ca" (dict "isCA" true "commonName" "Cadastre" "duration" "87600h"
  "privateKey" (dict "rotationPolicy" "Never") "issuerRef" (dict "name" "cadastre-self-signed"))) }}
{{- end }}

{{- $clients := dict }}
{{- range include "cadastre.controllers" . | fromJsonArray }}
{{- $_ := set $clients . (list (printf "%s/%s" $.Values.clusterName (kebabcase .)) "cadastre:managers") }}
{{- end }}
{{- $history := (include "cadastre.history" . | fromJson).enabled }}
{{- if $history }}
{{- include "cadastre.certificate" (list . "ipHistory" (dict "commonName" "ip-history" "dnsNames" (list "ip-history.cadastre.dev")
  "subject" (dict "organizations" (list "cadastre:readers")) "usages" (list "digital signature" "server auth" "client auth") "issuerRef" $issuer)) }}
{{- end }}
{{- if or .Values.allocator.enabled $history (include "cadastre.backup.settings" . | fromJson).enabled }}
{{- $_ := set $clients "reader" (list "reader" "cadastre:readers") }}
{{- end }}
{{- if .Values.allocator.enabled }}
{{- $_ := set $clients "admin" (list "admin" "cadastre:admins") }}
{{- include "cadastre.certificate" (list . "allocator" (dict "commonName" "allocator.cadastre.dev" "dnsNames" (list "allocator.cadastre.dev")
  "usages" (list "digital signature" "server auth") "issuerRef" $issuer)) }}
{{- end }}
{{- range $key, $subject := $clients }}
{{- include "cadastre.certificate" (list $ $key (dict "commonName" (first $subject) "subject" (dict "organizations" (rest $subject))
  "usages" (list "digital signature" "client auth") "issuerRef" $issuer)) }}
{{- end }}
{{- end }}
