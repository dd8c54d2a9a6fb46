"""The apiextensions.k8s.io group: CustomResourceDefinitions, and the work of serving what they define."""
