{{- with .Values.autoscaling }}{{ if .enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "kiln.metadata" (list $ "kilnd") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: {{ $.Release.Name }}-kilnd}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .targetCPUPercent }}}
{{- end }}{{ end }}

{{- if .Values.disruptionBudget.enabled }}
{{- range list "kilnd" "proxy" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "kiln.metadata" (list $ .) | nindent 2 }}
spec:
  maxUnavailable: {{ $.Values.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "kiln.selector" (list $ .) | nindent 6 }}
{{- end }}
{{- end }}
