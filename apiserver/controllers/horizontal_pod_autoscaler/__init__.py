"""HorizontalPodAutoscalers: the scale of anything that has one follows what its pods use."""

from apiserver.controllers.horizontal_pod_autoscaler.controller import HorizontalController

CONTROLLERS = (HorizontalController,)
