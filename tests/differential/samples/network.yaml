apiVersion: v1
kind: Service
metadata: {name: cluster}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: http, appProtocol: http}, {name: dns, port: 53, targetPort: 5353, protocol: UDP}]
  sessionAffinity: ClientIP
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 600}}
  internalTrafficPolicy: Local
  trafficDistribution: PreferClose
  ipFamilyPolicy: PreferDualStack
  ipFamilies: [IPv4]
  externalIPs: [192.0.2.10]
---
apiVersion: v1
kind: Service
metadata: {name: headless}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {app: db}, ports: [{port: 5432}]}
---
apiVersion: v1
kind: Service
metadata: {name: node-port}
spec: {type: NodePort, externalTrafficPolicy: Cluster, selector: {app: web}, ports: [{name: web, port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: balanced, annotations: {service.kubernetes.io/topology-mode: Auto}}
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  allocateLoadBalancerNodePorts: true
  loadBalancerClass: example.com/balancer
  loadBalancerIP: 192.0.2.20
  loadBalancerSourceRanges: [198.51.100.0/24]
  selector: {app: web}
  ports: [{name: https, port: 443, targetPort: 8443}]
status:
  loadBalancer: {ingress: [{ip: 192.0.2.20, ipMode: VIP, ports: [{port: 443, protocol: TCP}]}, {hostname: lb.example.com}]}
---
apiVersion: v1
kind: Service
metadata: {name: external}
spec: {type: ExternalName, externalName: db.example.com}
---
apiVersion: v1
kind: Endpoints
metadata: {name: web}
subsets:
  - addresses: [{ip: 198.51.100.7, hostname: web-0, nodeName: node-1, targetRef: {kind: Pod, name: web-0}}]
    notReadyAddresses: [{ip: 198.51.100.8}]
    ports: [{name: http, port: 80, appProtocol: http}, {name: dns, port: 53, protocol: UDP}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web-1, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{name: http, port: 80, protocol: TCP, appProtocol: http}, {name: dns, port: 53}]
endpoints:
  - addresses: [198.51.100.7]
    conditions: {ready: true, serving: true, terminating: false}
    hostname: web-0
    nodeName: node-1
    zone: a
    hints: {forZones: [{name: a}], forNodes: [{name: node-1}]}
    targetRef: {kind: Pod, name: web-0}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: hosts}
spec:
  ingressClassName: nginx
  tls: [{hosts: [www.example.com, "*.example.com"], secretName: certificate}]
  rules:
    - host: www.example.com
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
          - {path: /login, pathType: Exact, backend: {service: {name: login, port: {name: http}}}}
    - host: "*.example.com"
      http: {paths: [{pathType: ImplementationSpecific, backend: {resource: {apiGroup: example.com, kind: Bucket, name: files}}}]}
status: {loadBalancer: {ingress: [{ip: 192.0.2.20, ports: [{port: 443, protocol: TCP}]}, {hostname: lb.example.com}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: fallback, annotations: {kubernetes.io/ingress.class: nginx}}
spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: "class-{run}"}
spec:
  controller: example.com/ingress
  parameters: {apiGroup: example.com, kind: Settings, name: settings, scope: Namespace, namespace: default}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec:
  podSelector: {matchLabels: {app: web}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{ipBlock: {cidr: 198.51.100.0/24, except: [198.51.100.128/25]}}, {namespaceSelector: {}, podSelector: {matchLabels: {app: proxy}}}]
      ports: [{port: http}, {protocol: TCP, port: 8000, endPort: 8100}]
  egress: [{to: [{namespaceSelector: {matchLabels: {team: db}}}], ports: [{protocol: UDP, port: 53}]}]
---
apiVersion: networking.k8s.io/v1
kind: IPAddress
metadata: {name: "2001:db8::{run}"}
spec: {parentRef: {group: example.com, resource: gateways, namespace: default, name: main}}
---
apiVersion: networking.k8s.io/v1
kind: ServiceCIDR
dryRunOnly: true
metadata: {name: "range-{run}"}
spec: {cidrs: [198.51.100.0/24, "2001:db8:1::/112"]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: six}
addressType: IPv6
endpoints: [{addresses: ["2001:db8::7", "2001:db8::8"], deprecatedTopology: {zone: a}}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: names}
addressType: FQDN
ports: [{name: web}, {}]
endpoints: [{addresses: [db.example.com]}]
