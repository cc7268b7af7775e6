{{- if .Values.valkey.enabled }}
{{- $self := list . "valkey" }}
{{- $secrets := dict "tls" (include "kiln.tlsSecret" .) "cache-login" (include "kiln.passwordSecret" .) }}
# One pod without a volume: while it is away or empty, the replicas compile.
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "kiln.metadata" $self | nindent 2 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "kiln.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "kiln.selector" $self | nindent 8 }}
    spec:
      {{- include "kiln.pod" $self | nindent 6 }}
      containers:
        - name: valkey
          image: {{ quote .Values.valkey.image }}
          command:
            - sh
            - -c
            - exec valkey-server "$@" --requirepass "$(cat /etc/kiln/cache-login/password)"
            - sh
          args: [/etc/kiln/valkey/valkey.conf, --maxmemory, {{ quote .Values.valkey.maxMemory }}]
          ports:
            - {name: valkey, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: valkey}
          livenessProbe:
            tcpSocket: {port: valkey}
          resources: {{ toJson .Values.valkey.resources }}
          securityContext: {{ include "kiln.confined" . }}
          volumeMounts:
            - {name: valkey, mountPath: /etc/kiln/valkey, readOnly: true}
            {{- include "kiln.secretMounts" $secrets | indent 12 }}
      volumes:
        - {name: valkey, configMap: {name: {{ .Release.Name }}-valkey}}
        {{- include "kiln.secretVolumes" $secrets | indent 8 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "kiln.metadata" $self | nindent 2 }}
data: {{- (.Files.Glob "valkey.conf").AsConfig | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "kiln.metadata" $self | nindent 2 }}
spec:
  selector: {{- include "kiln.selector" $self | nindent 4 }}
  ports:
    - {name: valkey, port: 6379}
{{- end }}
