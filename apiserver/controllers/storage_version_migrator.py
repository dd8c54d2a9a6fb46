"""Writes every object of a resource again, so that all are stored in its present storage version.

Compare upstream's pkg/controller/storageversionmigrator.
"""

from apiserver.catalog.resources import Resource
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.conditions import is_true, with_condition
from apiserver.meta.errors import ApiError

_MIGRATIONS = "storageversionmigrations.storagemigration.k8s.io"
_DEFINITIONS = "customresourcedefinitions.apiextensions.k8s.io"
# Someone else has deleted or written the object since it was listed, which leaves nothing to migrate.
_OVERTAKEN = (404, 409)
_TRANSIENT = (429, 500, 503, 504)
_STARTED = {"type": "Running", "status": "True", "reason": "StorageVersionMigrationInProgress"}
_STOPPED = {"type": "Running", "status": "False", "reason": "MigrationCompleted"}
_SUCCEEDED = {"type": "Succeeded", "status": "True", "reason": "StorageVersionMigrationSucceeded"}
_FAILED = {"type": "Failed", "status": "True", "reason": "StorageVersionMigrationFailed"}


class StorageVersionMigrator(Controller):
    component = "storage-version-migrator-controller"

    def __init__(self, context: Context) -> None:
        self.resource = _MIGRATIONS if context.release.serves(_MIGRATIONS) else ""
        super().__init__(context)

    async def reconcile(self, obj: Object) -> None:
        if is_true(obj, "Succeeded") or is_true(obj, "Failed"):
            return
        if not is_true(obj, "Running"):
            await self._report(obj, "Migration is running", _STARTED)
            return
        resource = self._resource_of(obj)
        if resource is None:
            await self._report(obj, "resource does not exist in discovery", _STOPPED, _FAILED)
            return
        definition = await self.client.get(_DEFINITIONS, resource.name) if resource.is_custom else None
        try:
            await self._rewrite_all(resource)
        except ApiError as error:
            if error.code in _TRANSIENT:
                raise
            await self._report(obj, f"migration encountered unhandled error: {error.message}", _STOPPED, _FAILED)
            return
        if definition:
            await self._forget_old_versions(definition)
        await self._report(obj, "Migration completed", _STOPPED, _SUCCEEDED)

    def _resource_of(self, migration: Object) -> Resource | None:
        wanted = migration["spec"]["resource"]
        named = (
            each for each in self.client.catalog if (each.group, each.plural) == (wanted["group"], wanted["resource"])
        )
        return next((resource for resource in named if resource.is_stored), None)

    async def _rewrite_all(self, resource: Resource) -> None:
        for obj in await self.client.select(resource.name):
            metadata = obj["metadata"]
            unchanged = {"metadata": {"resourceVersion": metadata["resourceVersion"]}}
            try:
                await self.client.patch(resource.name, metadata["name"], metadata.get("namespace", ""), unchanged)
            except ApiError as error:
                if error.code not in _OVERTAKEN:
                    raise

    async def _forget_old_versions(self, definition: Object) -> None:
        """If the definition has changed meanwhile this fails with a conflict, and the migration starts again."""
        stored = [version["name"] for version in definition["spec"]["versions"] if version["storage"]]
        await self.client.update_status(_DEFINITIONS, definition, {**definition["status"], "storedVersions": stored})

    async def _report(self, migration: Object, message: str, *wanted: Object) -> None:
        status = {"resourceVersion": migration["metadata"]["resourceVersion"], **migration["status"]}
        for each in wanted:
            stated = {**each, "message": message}
            status["conditions"] = with_condition(status.get("conditions", []), stated, self.clock.now())
        await self.client.update_status(_MIGRATIONS, migration, status)


CONTROLLERS = (StorageVersionMigrator,)
