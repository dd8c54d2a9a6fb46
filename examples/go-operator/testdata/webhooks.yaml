apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: greetings
webhooks:
  - name: mutate.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: system, name: webhooks, path: /mutate-example-test-v1-greeting}
    rules:
      - {apiGroups: [example.test], apiVersions: [v1], resources: [greetings], operations: [CREATE, UPDATE]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: greetings
webhooks:
  - name: validate.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: system, name: webhooks, path: /validate-example-test-v1-greeting}
    rules:
      - {apiGroups: [example.test], apiVersions: [v1], resources: [greetings], operations: [CREATE, UPDATE]}
