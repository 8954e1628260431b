apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: "17 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2 # a second run goes on where the first stopped
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: { runAsNonRoot: true }
          containers:
            - name: submit
              image: leafindex
              command: [ray, job, submit, "--address=http://ray-head-svc:8265", --, python, /app/jobs/nightly.py, $(NIGHTLY_SOURCE)]
              envFrom: [{ configMapRef: { name: leafindex } }]
              env:
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef: { name: leafindex, key: RAY_AUTH_TOKEN }
              resources:
                requests: { cpu: 100m, memory: 512Mi }
                limits: { memory: 512Mi }
