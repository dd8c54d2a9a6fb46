"""CronJobs: a Job for each moment of a schedule."""

from apiserver.controllers.cronjob.controller import CronJobController

CONTROLLERS = (CronJobController,)
