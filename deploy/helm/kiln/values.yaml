# Required: where you pushed the image of deploy/container/Containerfile.
image: ""
imagePullSecrets: []
clusterDomain: cluster.local

kilnd:
  # Without autoscaling.
  replicas: 3
  jobs: 4
  # Keep the memory limit above jobs x maxJobMemory, plus 2 GiB for the daemon: when a
  # container runs out, Kubernetes kills all of it.
  maxJobMemory: 2G
  resources:
    requests: {cpu: "4", memory: 2Gi}
    limits: {memory: 10Gi}
  diskCacheGiB: 2
  # A policy for every request, as protobuf text or JSON.
  policy: ""
  extraArgs: []
  # How long a stopping pod may take to finish its calls.
  drainSeconds: 300
  nodeSelector: {}
  tolerations: []

autoscaling:
  enabled: false
  minReplicas: 3
  maxReplicas: 16
  targetCPUPercent: 70

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# A Secret whose name is left empty below is made at the first install and kept by upgrades.
tls:
  # tls.crt, tls.key and ca.crt. For a release NAME, the certificate must hold the names
  # NAME.NAMESPACE.svc and NAME-valkey.NAMESPACE.svc.
  secret: ""
  # More host names for the certificate that the chart makes.
  hosts: []

tokens:
  # The key `tokens`, with one token on each line.
  secret: ""

proxy:
  image: docker.io/library/haproxy:2.6
  replicas: 2
  # tls.crt and tls.key to show to clients, in place of tls.secret.
  tlsSecret: ""
  # ca.crt: clients need a certificate that it signed, as well as a token.
  clientCASecret: ""
  service:
    type: ClusterIP
    port: 7443
    annotations: {}
  resources:
    requests: {cpu: 250m, memory: 128Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []

valkey:
  enabled: true
  image: docker.io/valkey/valkey:9.1
  maxMemory: 1gb
  resources:
    requests: {cpu: 250m, memory: 1536Mi}
    limits: {memory: 1536Mi}
  nodeSelector: {}
  tolerations: []

sharedCache:
  # A store of your own, with valkey.enabled=false: redis[s]://... or http[s]://...
  url: ""
  # The key `password`, for either store. None is made for a store of your own.
  passwordSecret: ""
  # ca.crt, if no public authority signs the certificate of a store of your own.
  caSecret: ""

# Lets only the proxy call the replicas, and only the replicas call Valkey.
networkPolicy:
  enabled: true
