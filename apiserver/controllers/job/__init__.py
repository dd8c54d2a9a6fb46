"""Jobs: pods that run until enough have succeeded or too many have failed."""

from apiserver.controllers.job.cleanup import PodReleaser, TtlAfterFinishedController
from apiserver.controllers.job.controller import JobController

CONTROLLERS = (JobController, PodReleaser, TtlAfterFinishedController)
