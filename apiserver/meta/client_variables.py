"""The environment variables that would lead a client past KUBECONFIG, to a developer's real cluster."""

IN_CLUSTER = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_SERVICE_PORT_HTTPS")
# These outrank a kubeconfig, for kubectl and helm.
OVERRIDES = ("KUBERNETES_MASTER", "HELM_KUBEAPISERVER", "HELM_KUBECONTEXT", "HELM_KUBETOKEN", "HELM_KUBECAFILE")
