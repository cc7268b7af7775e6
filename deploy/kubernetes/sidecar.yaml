# A build pod with a daemon of its own, reached through a Unix socket. Replace the image
# and the command of the container `build`, and name your Kiln image in the other two.
apiVersion: v1
kind: Pod
metadata:
  name: build-with-kiln
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  securityContext:
    # The socket is private to its user, so the containers share one. Any but root will do.
    runAsUser: 10001
    runAsGroup: 10001
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    # The CLI is one static file, so it runs in any build image.
    - name: copy-cli
      image: &kiln kiln:0.1.0
      command: [cp, /usr/bin/kiln, /run/kiln/kiln]
      securityContext: &confined
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: kiln, mountPath: /run/kiln}
    # A sidecar: it is ready before the build starts, and is stopped when the build ends.
    - name: kilnd
      image: *kiln
      restartPolicy: Always
      args: [--jobs=2, --max-job-memory=2G, --cache-size=1G]
      startupProbe:
        exec: {command: [kiln, status]}
        periodSeconds: 1
        timeoutSeconds: 5
        failureThreshold: 60
      resources:
        requests: {cpu: "2", memory: 1Gi}
        limits: {memory: 6Gi}
      securityContext: *confined
      volumeMounts:
        - {name: kiln, mountPath: /run/kiln}
        - {name: cache, mountPath: /var/cache/kiln}
  containers:
    - name: build
      image: docker.io/library/debian:12-slim
      workingDir: /work
      command:
        - sh
        - -ec
        - |
          echo 'gpu.module @m { gpu.func @k() kernel { gpu.return } }' >k.mlir
          /run/kiln/kiln compile k.mlir --target sm_90 --target gfx942 -o out/
      env:
        - {name: KILN_SERVER, value: "unix:/run/kiln/socket"}
      securityContext: *confined
      volumeMounts:
        - {name: kiln, mountPath: /run/kiln, readOnly: true}
        - {name: work, mountPath: /work}
  volumes:
    - {name: kiln, emptyDir: {}}
    - {name: cache, emptyDir: {sizeLimit: 2Gi}}
    - {name: work, emptyDir: {}}
