apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-redis
spec:
  serviceName: {{ .Release.Name }}-redis
  selector:
    matchLabels: {app: {{ .Release.Name }}-redis}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}-redis}
    spec:
      containers:
        - name: redis
          image: {{ .Values.redis.image }}
          args: [--appendonly, "yes"]
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            exec:
              command: [redis-cli, -e, ping]
            periodSeconds: 1
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-redis
spec:
  selector: {app: {{ .Release.Name }}-redis}
  ports:
    - {port: 6379, targetPort: redis}
