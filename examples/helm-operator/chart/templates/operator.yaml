apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      serviceAccountName: {{ .Release.Name }}
      securityContext: {runAsNonRoot: true}
      containers:
        - name: operator
          image: {{ .Values.image }}
          args: [--all-namespaces]
          ports:
            - {name: webhook, containerPort: 9443}
          readinessProbe:
            tcpSocket: {port: webhook}
            periodSeconds: 1
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}
      volumes:
        - name: certs
          secret: {secretName: {{ .Release.Name }}-webhook}
