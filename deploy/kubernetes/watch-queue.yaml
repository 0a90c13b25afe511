# Replicas that share an SQS queue. envsubst fills in IMAGE (from deploy/Dockerfile), QUEUE_URL and RESULTS (s3://…).
# Let the service account read the uploads, read and write RESULTS, and call ReceiveMessage, DeleteMessage,
# ChangeMessageVisibility and GetQueueAttributes on the queue.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: deepsift-watch
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: deepsift-watch
spec:
  replicas: 3
  selector:
    matchLabels: {app: deepsift-watch}
  template:
    metadata:
      labels: {app: deepsift-watch}
    spec:
      serviceAccountName: deepsift-watch
      terminationGracePeriodSeconds: 40
      enableServiceLinks: false  # they would set variables named DEEPSIFT_…
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: tmp  # bodies on their way to a bucket, downloads and decoded sound
          emptyDir: {sizeLimit: 20Gi}
      containers:
        - name: deepsift
          image: "${IMAGE}"
          command: [deepsift]
          args:
            - watch
            - "--queue=${QUEUE_URL}"
            - "--output=${RESULTS}"
            - --workers=2
            - --metrics-host=0.0.0.0
            - --metrics-port=9090
            - --log-format=json
          env:
            - {name: HOME, value: /tmp}
            - {name: USER, value: deepsift}  # the image has no account for this id
          ports:
            - {name: http, containerPort: 9090}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          resources:  # two workers and the spare one
            requests: {cpu: "2", memory: 6Gi, ephemeral-storage: 20Gi}
            limits: {cpu: "3", memory: 6Gi, ephemeral-storage: 20Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
