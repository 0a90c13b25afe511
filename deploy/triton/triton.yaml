# Triton on GKE with one GPU for each replica. envsubst fills in MODEL_REPOSITORY, TRITON_IP and WORKER_RANGE.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: triton
  namespace: default
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: triton
  namespace: default
spec:
  replicas: 1
  selector:
    matchLabels: {app: triton}
  template:
    metadata:
      labels: {app: triton}
    spec:
      serviceAccountName: triton
      nodeSelector:
        cloud.google.com/gke-accelerator: nvidia-l4
        cloud.google.com/gke-gpu-driver-version: latest  # the image is built on CUDA 13
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
      containers:
        - name: triton
          image: nvcr.io/nvidia/tritonserver:26.12-py3
          command: [tritonserver]
          args: ["--model-repository=${MODEL_REPOSITORY}"]
          env:
            - {name: ORT_DISABLE_TELEMETRY, value: "1"}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
          resources:
            requests: {cpu: "3", memory: 8Gi, ephemeral-storage: 4Gi}
            limits: {nvidia.com/gpu: 1, memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          startupProbe:
            httpGet: {path: /v2/health/ready, port: http}
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
---
apiVersion: v1
kind: Service
metadata:
  name: triton
  namespace: default
  annotations:
    networking.gke.io/load-balancer-type: Internal
spec:
  type: LoadBalancer
  loadBalancerIP: "${TRITON_IP}"
  loadBalancerSourceRanges: ["${WORKER_RANGE}"]
  selector: {app: triton}
  ports:
    - {name: grpc, port: 8001, targetPort: grpc}
