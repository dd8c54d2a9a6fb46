"""StatefulSets: numbered pods with claims of their own, replaced from the highest number down."""

from apiserver.controllers.statefulset.controller import StatefulSetController

CONTROLLERS = (StatefulSetController,)
