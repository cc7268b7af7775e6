"""Compiles a module through Kiln's gRPC API, with nothing but code generated from the protos.

usage: compile.py ADDRESS INPUT CHIP OUTPUT
"""

import sys
import time
from pathlib import Path

import grpc  # type: ignore[import-untyped]
from kiln.v1 import kiln_pb2, kiln_pb2_grpc, policy_pb2  # type: ignore[import-not-found]


def compile_module(channel: grpc.Channel, source: Path, chip: str) -> list[bytes] | None:
    """Gives the object of each device module, or None if the compile failed."""
    request = kiln_pb2.CompileRequest(
        input=kiln_pb2.File(name=str(source), content=source.read_bytes()), targets=[chip]
    )
    messages = iter([kiln_pb2.CompileMessage(request=request)])
    objects: list[tuple[int, bytearray]] = []
    continued = False
    outcome = kiln_pb2.OUTCOME_UNSPECIFIED
    for response in kiln_pb2_grpc.CompilerStub(channel).Compile(messages):
        for note in response.diagnostics:
            severity = policy_pb2.Severity.Name(note.severity).lower()
            place = f"{note.file or source}:{note.line}:{note.column}"
            print(f"{place}: {severity}: {note.message}", file=sys.stderr)
        # A large object comes in pieces.
        for piece in response.outputs:
            if not continued:
                objects.append((piece.index, bytearray()))
            objects[-1][1].extend(piece.data)
            continued = piece.continued
        outcome = response.result.outcome
    if outcome != kiln_pb2.OUTCOME_SUCCESS:
        return None
    return [bytes(data) for _, data in sorted(objects)]


def main(address: str, source: str, chip: str, output: str) -> int:
    with grpc.insecure_channel(address) as channel:
        while True:
            try:
                objects = compile_module(channel, Path(source), chip)
                break
            except grpc.RpcError as error:
                wait = dict(error.trailing_metadata() or ()).get("kiln-retry-after-ms")
                if wait is None:
                    sys.exit(f"{address}: {error.details()}")
                time.sleep(int(wait) / 1000)
    if objects is None:
        return 1
    if len(objects) != 1:
        sys.exit(f"{source} has {len(objects)} device modules, and this example writes one")
    Path(output).write_bytes(objects[0])
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 5 else __doc__)
