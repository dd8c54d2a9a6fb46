"""Keeps a service account named `default` in every namespace."""

from apiserver.controllers.in_every_namespace import InEveryNamespace


class ServiceAccountController(InEveryNamespace):
    component = "service-account-controller"
    kept_resource = "serviceaccounts"
    kept_name = "default"


CONTROLLERS = (ServiceAccountController,)
