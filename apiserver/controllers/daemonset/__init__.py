"""DaemonSets: one pod on every node that suits it."""

from apiserver.controllers.daemonset.controller import DaemonSetController

CONTROLLERS = (DaemonSetController,)
