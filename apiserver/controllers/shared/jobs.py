"""How far a Job has come, as its conditions say."""

from apiserver.meta import Object
from apiserver.meta.conditions import condition

JOBS = "jobs.batch"
COMPLETE = "Complete"
FAILED = "Failed"
# These two announce the end, while the last pods stop.
SUCCESS_CRITERIA_MET = "SuccessCriteriaMet"
FAILURE_TARGET = "FailureTarget"


def true_condition(job: Object, *types: str) -> Object:
    """The first of these conditions that holds, or {}."""
    found = (condition(job, type_) for type_ in types)
    return next((each for each in found if each.get("status") == "True"), {})


def ending_of(job: Object) -> Object:
    """Empty until the Job has finished."""
    return true_condition(job, COMPLETE, FAILED)
