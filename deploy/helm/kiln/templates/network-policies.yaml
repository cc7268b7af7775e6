{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "kiln.metadata" (list . "kilnd") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "kiln.selector" (list . "kilnd") | nindent 6 }}
  ingress:
    - ports: [{port: grpc}]
      from:
        - podSelector:
            matchLabels: {{- include "kiln.selector" (list . "proxy") | nindent 14 }}
    # Health and metrics, for whoever scrapes them.
    - ports: [{port: http}]
{{- if .Values.valkey.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "kiln.metadata" (list . "valkey") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "kiln.selector" (list . "valkey") | nindent 6 }}
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "kiln.selector" (list . "kilnd") | nindent 14 }}
{{- end }}
{{- end }}
