"""Deployments: a ReplicaSet for each revision of the template, and pods that move to the newest."""

from apiserver.controllers.deployment.controller import DeploymentController

CONTROLLERS = (DeploymentController,)
