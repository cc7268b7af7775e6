{{/* Templates that take a list expect the root context and a component's name. */}}

{{- define "kiln.selector" -}}
app.kubernetes.io/name: kiln
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "kiln.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "kiln.selector" . | nindent 2 }}
{{- end }}

{{/* The part of a pod's spec that all components share. */}}
{{- define "kiln.pod" -}}
{{- $values := (first .).Values -}}
{{- $own := get $values (last .) -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson $values.imagePullSecrets }}
nodeSelector: {{ toJson $own.nodeSelector }}
tolerations: {{ toJson $own.tolerations }}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "kiln.selector" . | nindent 8 }}
securityContext:
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "kiln.confined" -}}
{allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}

{{/* These two take a dict from directories under /etc/kiln to Secrets, and skip empty names. */}}
{{- define "kiln.secretVolumes" -}}
{{- range $name, $secret := . }}{{ if $secret }}
- {name: {{ $name }}, secret: {secretName: {{ quote $secret }}, defaultMode: 288}} # 0440
{{- end }}{{ end }}
{{- end }}

{{- define "kiln.secretMounts" -}}
{{- range $name, $secret := . }}{{ if $secret }}
- {name: {{ $name }}, mountPath: /etc/kiln/{{ $name }}, readOnly: true}
{{- end }}{{ end }}
{{- end }}

{{- define "kiln.host" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "kiln.valkeyHost" -}}
{{ .Release.Name }}-valkey.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "kiln.tlsSecret" -}}
{{ .Values.tls.secret | default (print .Release.Name "-tls") }}
{{- end }}

{{- define "kiln.tokenSecret" -}}
{{ .Values.tokens.secret | default (print .Release.Name "-tokens") }}
{{- end }}

{{- define "kiln.passwordSecret" -}}
{{ .Values.sharedCache.passwordSecret | default (ternary (print .Release.Name "-valkey") "" .Values.valkey.enabled) }}
{{- end }}
