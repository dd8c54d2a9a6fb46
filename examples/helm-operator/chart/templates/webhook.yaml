{{- $name := printf "%s-webhook" .Release.Name }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $authority := genCA "banner-operator" 365 }}
{{- $certificate := genSignedCert $host nil (list $host) 365 $authority }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  selector: {app: {{ .Release.Name }}}
  ports:
    - {port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}
webhooks:
  - name: links.banners.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    rules:
      - {apiGroups: [example.test], apiVersions: [v1], resources: [banners], operations: [CREATE, UPDATE]}
    clientConfig:
      caBundle: {{ b64enc $authority.Cert }}
      service: {name: {{ $name }}, namespace: {{ .Release.Namespace }}, path: /links}
