{{- $self := list . "kilnd" }}
{{- $kilnd := .Values.kilnd }}
{{- $cache := .Values.sharedCache }}
{{- if and .Values.valkey.enabled $cache.url }}
{{- fail "sharedCache.url replaces the chart's Valkey; also set valkey.enabled=false" }}
{{- end }}
{{- $password := include "kiln.passwordSecret" . }}
{{- $secrets := dict "tls" (include "kiln.tlsSecret" .) "tokens" (include "kiln.tokenSecret" .) "cache-login" $password "cache-ca" $cache.caSecret }}
# The replicas keep no state. A StatefulSet gives them fixed names, so that every proxy
# builds the same hash ring.
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "kiln.metadata" $self | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ $kilnd.replicas }}
  {{- end }}
  serviceName: {{ .Release.Name }}-kilnd
  podManagementPolicy: Parallel
  # Time for the proxies to find a new pod, before an upgrade takes the next one.
  minReadySeconds: 30
  selector:
    matchLabels: {{- include "kiln.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "kiln.selector" $self | nindent 8 }}
      annotations:
        checksum/policy: {{ sha256sum $kilnd.policy | quote }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "9470"
    spec:
      {{- include "kiln.pod" $self | nindent 6 }}
      terminationGracePeriodSeconds: {{ $kilnd.drainSeconds }}
      containers:
        - name: kilnd
          image: {{ required "set image to where you pushed Kiln's image, as REGISTRY/kiln:TAG" .Values.image | quote }}
          args:
            - --listen=0.0.0.0:7470
            - --behind-proxy
            - --health-listen=0.0.0.0:9470
            - --metrics-listen=0.0.0.0:9470
            - --jobs={{ $kilnd.jobs }}
            - --max-job-memory={{ $kilnd.maxJobMemory }}
            - --cache-size={{ $kilnd.diskCacheGiB }}G
            - --tls-cert=/etc/kiln/tls/tls.crt
            - --tls-key=/etc/kiln/tls/tls.key
            - --token-file=/etc/kiln/tokens/tokens
            {{- if .Values.valkey.enabled }}
            - --shared-cache=rediss://{{ include "kiln.valkeyHost" . }}:6379
            - --shared-cache-ca=/etc/kiln/tls/ca.crt
            {{- else if $cache.url }}
            - {{ print "--shared-cache=" $cache.url | quote }}
            {{- if $cache.caSecret }}
            - --shared-cache-ca=/etc/kiln/cache-ca/ca.crt
            {{- end }}
            {{- end }}
            {{- if $password }}
            - --shared-cache-password-file=/etc/kiln/cache-login/password
            {{- end }}
            {{- if $kilnd.policy }}
            - --policy=/etc/kiln/policy/policy
            {{- end }}
            {{- range $kilnd.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 7470}
            - {name: http, containerPort: 9470}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources: {{ toJson $kilnd.resources }}
          securityContext: {{ include "kiln.confined" . }}
          volumeMounts:
            - {name: run, mountPath: /run/kiln}
            - {name: cache, mountPath: /var/cache/kiln}
            - {name: policy, mountPath: /etc/kiln/policy, readOnly: true}
            {{- include "kiln.secretMounts" $secrets | indent 12 }}
      volumes:
        - {name: run, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        # Above the cache's own bound, to leave room for its journal.
        - {name: cache, emptyDir: {sizeLimit: {{ add1 (mul 2 $kilnd.diskCacheGiB) }}Gi}}
        - {name: policy, configMap: {name: {{ .Release.Name }}-kilnd}}
        {{- include "kiln.secretVolumes" $secrets | indent 8 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "kiln.metadata" $self | nindent 2 }}
data:
  policy: {{ toJson $kilnd.policy }}
---
apiVersion: v1
kind: Service
metadata: {{- include "kiln.metadata" $self | nindent 2 }}
spec:
  clusterIP: None
  # The proxies check health themselves, and sooner than DNS would tell them.
  publishNotReadyAddresses: true
  selector: {{- include "kiln.selector" $self | nindent 4 }}
  ports:
    - {name: grpc, port: 7470}
    - {name: http, port: 9470}
