"""Compiles MLIR, LLVM IR and assembly to GPU objects on a Kiln server.

    result = kiln.compile(Path("softplus.mlir"), targets=["sm_90"])
    cubin = result.objects[0].data

The functions use the server in KILN_SERVER, or else a private daemon that starts on demand. Make a
`Client` to name another.
"""

import pkgutil

from ._client import Client
from ._request import Hook, Options, Source, Stage
from ._results import (
    CacheKey,
    CompileError,
    Diagnostic,
    Error,
    HookCall,
    Kernel,
    Output,
    Parameter,
    Record,
    Reject,
    RejectedUnit,
    Result,
    ServerError,
    Timing,
)

# protoc puts the API's messages in a package `kiln.v1`, which this package would otherwise hide.
__path__ = pkgutil.extend_path(__path__, __name__)

_default_client = Client()
compile = _default_client.compile
compile_many = _default_client.compile_many
status = _default_client.status

__all__ = [
    "CacheKey",
    "Client",
    "CompileError",
    "Diagnostic",
    "Error",
    "Hook",
    "HookCall",
    "Kernel",
    "Options",
    "Output",
    "Parameter",
    "Record",
    "Reject",
    "RejectedUnit",
    "Result",
    "ServerError",
    "Source",
    "Stage",
    "Timing",
    "compile",
    "compile_many",
    "status",
]
