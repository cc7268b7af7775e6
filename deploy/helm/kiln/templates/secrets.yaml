{{- /* The Secrets that the values do not name. One that exists already keeps its content. */}}
{{- $made := dict }}
{{- if not .Values.tokens.secret }}
{{- $_ := set $made "tokens" (dict "tokens" (randAlphaNum 48 | b64enc)) }}
{{- end }}
{{- if and .Values.valkey.enabled (not .Values.sharedCache.passwordSecret) }}
{{- $_ := set $made "valkey" (dict "password" (randAlphaNum 48 | b64enc)) }}
{{- end }}
{{- if not .Values.tls.secret }}
{{- $host := include "kiln.host" . }}
{{- $names := list $host (print $host "." .Values.clusterDomain) .Release.Name "localhost" (include "kiln.valkeyHost" .) }}
{{- $ca := genCA "Kiln authority" 3650 }}
{{- $tls := genSignedCert "kilnd" nil (concat $names .Values.tls.hosts) 3650 $ca }}
{{- $_ := set $made "tls" (dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $tls.Cert) "tls.key" (b64enc $tls.Key)) }}
{{- end }}

{{- range $name, $data := $made }}
{{- $existing := lookup "v1" "Secret" $.Release.Namespace (print $.Release.Name "-" $name) }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "kiln.metadata" (list $ $name) | nindent 2 }}
data: {{ $existing.data | default $data | toJson }}
{{- end }}
