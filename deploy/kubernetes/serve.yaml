# The service. envsubst fills in IMAGE (from deploy/Dockerfile) and RESULTS (gs://… or s3://…).
# Let the service account read and write RESULTS, and make the token:
#   kubectl create secret generic deepsift --from-literal=api-token="$(openssl rand -hex 32)"
apiVersion: v1
kind: ServiceAccount
metadata:
  name: deepsift-serve
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: deepsift-serve
spec:
  replicas: 2
  selector:
    matchLabels: {app: deepsift-serve}
  template:
    metadata:
      labels: {app: deepsift-serve}
    spec:
      serviceAccountName: deepsift-serve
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
          args: [serve, "--output=${RESULTS}", --host=0.0.0.0, --port=8080, --workers=2, --log-format=json]
          env:
            - {name: HOME, value: /tmp}
            - {name: USER, value: deepsift}  # the image has no account for this id
            - name: DEEPSIFT_API_TOKEN
              valueFrom:
                secretKeyRef: {name: deepsift, key: api-token}
          ports:
            - {name: http, containerPort: 8080}
          lifecycle:
            preStop:
              sleep: {seconds: 5}  # until no load balancer sends it requests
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
---
apiVersion: v1
kind: Service
metadata:
  name: deepsift-serve
spec:
  selector: {app: deepsift-serve}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: deepsift-serve
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: deepsift-serve}
