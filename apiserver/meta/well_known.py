"""Kubernetes' own names and bounds, where several packages need the same one."""

# Resources, as a Client and the Informers take them.
CLAIMS = "persistentvolumeclaims"
VOLUMES = "persistentvolumes"
ENDPOINT_SLICES = "endpointslices.discovery.k8s.io"
LEASES = "leases.coordination.k8s.io"
RESOURCE_SLICES = "resourceslices.resource.k8s.io"

# Counts in the API are 32-bit integers. A sum that a status shows stops here.
LARGEST_COUNT = 2**31 - 1

NODE_LEASE_NAMESPACE = "kube-node-lease"
ROOT_CA_CONFIGMAP = "kube-root-ca.crt"
API_CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client"

SERVICE_ACCOUNT_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
SERVICE_ACCOUNT_TOKEN_TYPE = "kubernetes.io/service-account-token"

# The operators of a LabelSelector's `matchExpressions`.
LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
# A key in the `extra` of a user who authenticated with a pod's token. It holds the pod's node.
NODE_NAME_EXTRA = "authentication.kubernetes.io/node-name"

SERVICE_NAME_LABEL = "kubernetes.io/service-name"

DELETION_COST_ANNOTATION = "controller.kubernetes.io/pod-deletion-cost"
LAST_APPLIED_ANNOTATION = "kubectl.kubernetes.io/last-applied-configuration"
MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
MOUNTABLE_SECRETS_ANNOTATION = "kubernetes.io/enforce-mountable-secrets"
SERVICE_ACCOUNT_NAME_ANNOTATION = "kubernetes.io/service-account.name"
# Pods run on every node that has this label, whoever made it.
SIMULATED = "apiserver.test/simulated"
