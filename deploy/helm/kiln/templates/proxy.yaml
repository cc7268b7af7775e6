{{- $self := list . "proxy" }}
{{- $proxy := .Values.proxy }}
{{- $secrets := dict "tls" (include "kiln.tlsSecret" .) "proxy-tls" $proxy.tlsSecret "client-ca" $proxy.clientCASecret }}
{{- $most := ternary .Values.autoscaling.maxReplicas .Values.kilnd.replicas .Values.autoscaling.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "kiln.metadata" $self | nindent 2 }}
spec:
  replicas: {{ $proxy.replicas }}
  selector:
    matchLabels: {{- include "kiln.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "kiln.selector" $self | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9443"
    spec:
      {{- include "kiln.pod" $self | nindent 6 }}
      terminationGracePeriodSeconds: {{ .Values.kilnd.drainSeconds }}
      containers:
        - name: haproxy
          image: {{ quote $proxy.image }}
          command: [sh, /etc/kiln/haproxy/start.sh, /etc/kiln]
          args: [-f, /etc/kiln/haproxy/haproxy.cfg, -f, /etc/kiln/haproxy/replicas.cfg]
          env:
            - {name: KILN_REPLICA_NAME, value: {{ include "kiln.host" . }}}
            {{- if $proxy.tlsSecret }}
            - {name: KILN_PROXY_CERT, value: /etc/kiln/proxy-tls/tls.crt}
            {{- end }}
            {{- if $proxy.clientCASecret }}
            - {name: KILN_PROXY_CLIENT_CA, value: /etc/kiln/client-ca/ca.crt}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 7443}
            - {name: http, containerPort: 9443}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # The Service drops the pod first. Then the stop signal drains it.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          resources: {{ toJson $proxy.resources }}
          securityContext: {{ include "kiln.confined" . }}
          volumeMounts:
            - {name: haproxy, mountPath: /etc/kiln/haproxy, readOnly: true}
            {{- include "kiln.secretMounts" $secrets | indent 12 }}
      volumes:
        - {name: haproxy, configMap: {name: {{ .Release.Name }}-proxy}}
        {{- include "kiln.secretVolumes" $secrets | indent 8 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "kiln.metadata" $self | nindent 2 }}
data:
  {{- (.Files.Glob "haproxy/*").AsConfig | nindent 2 }}
  replicas.cfg: |
    backend replicas
    {{- $set := print .Release.Name "-kilnd" }}
    {{- range until (int $most) }}
        server kilnd-{{ . }} {{ $set }}-{{ . }}.{{ $set }}.{{ $.Release.Namespace }}.svc.{{ $.Values.clusterDomain }}:7470
    {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "kiln.selector" $self | nindent 4 }}
  annotations: {{ toJson $proxy.service.annotations }}
spec:
  type: {{ $proxy.service.type }}
  {{- if ne $proxy.service.type "ClusterIP" }}
  # Keeps the callers' addresses, by which they take turns.
  externalTrafficPolicy: Local
  {{- end }}
  selector: {{- include "kiln.selector" $self | nindent 4 }}
  ports:
    - {name: grpc, port: {{ $proxy.service.port }}, targetPort: grpc}
