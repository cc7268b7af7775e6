"""Runs kernels through the CUDA driver's API, and checks what they compute.

As a program, it replays the folder that it is in on the first NVIDIA GPU. It needs only Python
and the driver. The CPU executor offers the same API, so the tests use this file for both.
"""

import argparse
import ctypes
import json
import math
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

# A launch, as JSON:
#   kernel, grid, block, shared_bytes
#   buffers     each with a size, its first bytes in hex, an element size, and for each element
#               null or the ranges that its bits may lie in
#   tensor_maps each with the number of its tensor's buffer, that tensor's element size and shape,
#               the shape of a box, and the bytes of a swizzled row or 0
#   parameters  each with the offset and size that Kiln reported, and a value: either bytes in hex,
#               or the number of a buffer to point to; tensor maps are numbered after the buffers
#   prints      the lines that the kernel prints, sorted
Launch = dict[str, Any]

COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR = 75, 76
# The keys of the list by which a launch passes all its parameters in one buffer.
PARAMETERS_END, PARAMETERS_BUFFER, PARAMETERS_SIZE = 0, 1, 2
TENSOR_MAP_SIZE, TENSOR_MAP_ALIGNMENT = 128, 64
# The driver's numbers for a tensor's elements and for a swizzle, by their bytes.
UNSIGNED_TYPES = {1: 0, 2: 1, 4: 2}
SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}


class DriverError(Exception):
    pass


@contextmanager
def captured_output(lines: list[str]) -> Iterator[None]:
    """Collects what C code prints."""
    sys.stdout.flush()
    with tempfile.TemporaryFile("w+") as file:
        saved = os.dup(1)
        os.dup2(file.fileno(), 1)
        try:
            yield
        finally:
            ctypes.CDLL(None).fflush(None)
            os.dup2(saved, 1)
            os.close(saved)
        file.seek(0)
        lines += file.read().splitlines()


def pack(parameters: list[dict[str, Any]], addresses: list[ctypes.c_uint64]) -> bytes:
    packed = bytearray(max((each["offset"] + each["size"] for each in parameters), default=0))
    for each in parameters:
        value = each["value"]
        data = bytes(addresses[value]) if isinstance(value, int) else bytes.fromhex(value)
        packed[each["offset"] : each["offset"] + each["size"]] = data
    return bytes(packed)


class Driver:
    def __init__(self, library: str = "libcuda.so.1") -> None:
        self.library = ctypes.CDLL(library)

    def call(self, function: str, *arguments: Any) -> None:
        status = getattr(self.library, function)(*arguments)
        if status != 0:
            text = ctypes.c_char_p()
            self.library.cuGetErrorString(status, ctypes.byref(text))
            raise DriverError(f"{function}: {(text.value or b'').decode()}")

    def open_gpu(self) -> str:
        """Makes the first GPU current, and gives its chip."""
        device, context = ctypes.c_int(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", ctypes.byref(device), 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self.call("cuCtxSetCurrent", context)
        chip = "sm_"
        for attribute in (COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR):
            number = ctypes.c_int()
            self.call("cuDeviceGetAttribute", ctypes.byref(number), attribute, device)
            chip += str(number.value)
        return chip

    def run(self, image: bytes, launch: Launch) -> list[str]:
        """Launches the kernel once, and gives a line for each wrong result."""
        module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
        with ExitStack() as cleanup:
            self.call("cuModuleLoadData", ctypes.byref(module), image)
            cleanup.callback(self.library.cuModuleUnload, module)
            name = launch["kernel"].encode()
            self.call("cuModuleGetFunction", ctypes.byref(kernel), module, name)
            addresses = [self._upload(buffer, cleanup) for buffer in launch["buffers"]]
            addresses += [
                self._upload(self._encode_map(each, addresses[each["tensor"]]), cleanup)
                for each in launch["tensor_maps"]
            ]
            packed = pack(launch["parameters"], addresses)
            room, size = ctypes.create_string_buffer(packed), ctypes.c_size_t(len(packed))
            extra = (ctypes.c_void_p * 5)(
                *(PARAMETERS_BUFFER, ctypes.addressof(room)),
                *(PARAMETERS_SIZE, ctypes.addressof(size)),
                PARAMETERS_END,
            )
            sizes = [*launch["grid"], *launch["block"], launch["shared_bytes"]]
            printed: list[str] = []
            with captured_output(printed):
                self.call("cuLaunchKernel", kernel, *sizes, None, None, extra if packed else None)
                self.call("cuCtxSynchronize")
            wrong = [] if sorted(printed) == launch["prints"] else [f"it printed {printed}"]
            for address, buffer in zip(addresses, launch["buffers"], strict=False):
                wrong += self._check(address, buffer)
            return wrong

    def _encode_map(self, tensor_map: dict[str, Any], tensor: ctypes.c_uint64) -> dict[str, Any]:
        """Has the driver encode a tensor map, and gives it as a buffer to upload."""
        # The driver wants the innermost dimension first, and strides in bytes for all the others.
        shape, box, step = (
            tensor_map["shape"][::-1],
            tensor_map["box"][::-1],
            tensor_map["element_size"],
        )
        rank = len(shape)
        strides = [step * math.prod(shape[: axis + 1]) for axis in range(rank - 1)]
        room = ctypes.create_string_buffer(TENSOR_MAP_SIZE + TENSOR_MAP_ALIGNMENT)
        encoded = ctypes.addressof(room) + -ctypes.addressof(room) % TENSOR_MAP_ALIGNMENT
        longs, words = ctypes.c_uint64 * rank, ctypes.c_uint32 * rank
        layout = longs(*shape), longs(*strides), words(*box), words(*[1] * rank)
        # No interleaving, the swizzle, no promotion in the cache, and zeros outside the tensor.
        modes = 0, SWIZZLES[tensor_map["swizzle_bytes"]], 0, 0
        head = ctypes.c_void_p(encoded), UNSIGNED_TYPES[step], rank, tensor
        self.call("cuTensorMapEncodeTiled", *head, *layout, *modes)
        return {"size": TENSOR_MAP_SIZE, "data": ctypes.string_at(encoded, TENSOR_MAP_SIZE).hex()}

    def _upload(self, buffer: dict[str, Any], cleanup: ExitStack) -> ctypes.c_uint64:
        address, data = ctypes.c_uint64(), bytes.fromhex(buffer["data"])
        self.call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(buffer["size"]))
        cleanup.callback(self.library.cuMemFree_v2, address)
        self.call("cuMemcpyHtoD_v2", address, data, ctypes.c_size_t(len(data)))
        return address

    def _check(self, address: ctypes.c_uint64, buffer: dict[str, Any]) -> Iterator[str]:
        step = buffer["element_size"]
        host = ctypes.create_string_buffer(step * len(buffer["expected"]))
        self.call("cuMemcpyDtoH_v2", host, address, ctypes.c_size_t(len(host)))
        data = host.raw
        for index, ranges in enumerate(buffer["expected"]):
            bits = int.from_bytes(data[index * step : (index + 1) * step], "little")
            bits &= (1 << buffer["element_bits"]) - 1
            if ranges is not None and not any(low <= bits <= high for low, high in ranges):
                allowed = ", ".join(f"{low:#x} to {high:#x}" for low, high in ranges)
                yield f"{buffer['labels'][index]} is {bits:#x}, not {allowed}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--driver", default="libcuda.so.1", help="the driver's library")
    driver = Driver(parser.parse_args().driver)
    chip = driver.open_gpu()
    passed = failed = 0
    for path in sorted((Path(__file__).parent / chip).glob("*.json")):
        launch = json.loads(path.read_text())
        for name in launch["objects"]:
            try:
                wrong = driver.run((path.parent / name).read_bytes(), launch)
            except DriverError as error:
                # A fault leaves the context unusable.
                sys.exit(f"{name}: {error}")
            print(*(f"{name}: {line}\n" for line in wrong[:5]), sep="", end="")
            passed, failed = passed + (not wrong), failed + bool(wrong)
    if passed + failed == 0:
        sys.exit(f"the folder has no cases for {chip}")
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
