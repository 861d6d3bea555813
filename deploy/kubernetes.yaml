# A nightly run on a standing Dask cluster, with the data in object storage. It needs no operator and no shared disk.
# Push the image of deploy/Dockerfile where your nodes can pull it, put its name in the three places below, and:
#   kubectl create secret generic pointquilt-s3 --from-env-file=s3.env
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: pointquilt
data:
  survey.toml: |
    inputs = "s3://lidar/survey"
    output = "s3://lidar/out"
    scheduler = "tcp://pointquilt-scheduler:8786"
    eps = "0.5m"
    min-samples = 10
    exclude-classes = [2]
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: pointquilt
spec:
  schedule: "30 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      # Another try resumes the run, but cannot mend bad input.
      backoffLimit: 3
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {operator: In, values: [2]}
      template:
        metadata:
          labels: {app: pointquilt, component: flow}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          containers:
            - name: flow
              image: pointquilt:local
              args: [pointquilt, run, --config, /etc/pointquilt/survey.toml]
              # Add PREFECT_API_URL to the secret to watch the runs on your Prefect server.
              envFrom:
                - secretRef: {name: pointquilt-s3}
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 4Gi}
              volumeMounts:
                - {name: config, mountPath: /etc/pointquilt, readOnly: true}
          volumes:
            - name: config
              configMap: {name: pointquilt}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pointquilt-scheduler
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: pointquilt, component: scheduler}
  template:
    metadata:
      labels: {app: pointquilt, component: scheduler}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: scheduler
          image: pointquilt:local
          args: [dask, scheduler, --port, "8786", --dashboard-address, ":8787"]
          readinessProbe:
            httpGet: {path: /health, port: 8787}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: pointquilt-scheduler
spec:
  selector: {app: pointquilt, component: scheduler}
  ports:
    - {name: scheduler, port: 8786}
    - {name: dashboard, port: 8787}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pointquilt-worker
spec:
  replicas: 4
  selector:
    matchLabels: {app: pointquilt, component: worker}
  template:
    metadata:
      labels: {app: pointquilt, component: worker}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: pointquilt:local
          args: [dask, worker, "tcp://pointquilt-scheduler:8786", --nthreads, "1", --memory-limit, 2GB, --no-dashboard]
          envFrom:
            - secretRef: {name: pointquilt-s3}
          resources:
            requests: {cpu: "1", memory: 2304Mi}
            limits: {memory: 2304Mi}
---
# Whoever reaches a Dask scheduler can run code on its workers.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pointquilt
spec:
  podSelector:
    matchLabels: {app: pointquilt}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: pointquilt}
