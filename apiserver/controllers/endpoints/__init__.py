"""Lists the pods that a Service selects, in its Endpoints and in its EndpointSlices."""

from apiserver.controllers.endpoints.endpoint import EndpointController
from apiserver.controllers.endpoints.endpointslice import EndpointSliceController
from apiserver.controllers.endpoints.mirroring import EndpointSliceMirroring

CONTROLLERS = (EndpointController, EndpointSliceController, EndpointSliceMirroring)
