"""Generates a whole program whose host code carries a model's weights."""

import random
from typing import Literal

from support.client import module

# How a weight is stored: as a memref.global with `dense`, an arith.constant with `dense`, or a
# memref.global with `dense_resource`.
Form = Literal["global", "constant", "resource"]
FORMS: tuple[Form, ...] = ("global", "constant", "resource")
COLUMNS = 256


def program(
    rng: random.Random,
    weight_bytes: int,
    forms: tuple[Form, ...] = FORMS,
    layers: int = 24,
    device_code: str | None = None,
) -> str:
    """MLIR text with `weight_bytes` of f32 weights, so over twice as many bytes of text.

    The layers take `forms` in turn. `device_code` is a lowered gpu.module @m with a kernel @k that
    takes no arguments; by default one that does nothing, for sm_90.
    """
    rows = max(1, weight_bytes // (layers * COLUMNS * 4))
    shape = f"{rows}x{COLUMNS}xf32"
    globals_, body, blobs = [], [], []
    for layer in range(layers):
        digits = rng.randbytes(rows * COLUMNS * 4).hex().upper()
        form, name = forms[layer % len(forms)], f"layer{layer}"
        if form == "constant":
            body.append(f'    %{name} = arith.constant dense<"0x{digits}"> : tensor<{shape}>')
            body.append(f"    func.call @use_tensor(%{name}) : (tensor<{shape}>) -> ()")
        else:
            value = f'dense<"0x{digits}">' if form == "global" else f"dense_resource<{name}>"
            globals_.append(
                f'  memref.global "private" constant @{name} : memref<{shape}> = {value}'
            )
            body.append(f"    %{name} = memref.get_global @{name} : memref<{shape}>")
            body.append(f"    func.call @use_memref(%{name}) : (memref<{shape}>) -> ()")
        if form == "resource":
            blobs.append(f'      {name}: "0x04000000{digits}"')
        body.append(
            "    gpu.launch_func @m::@k blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)"
        )
    lines = [
        "module attributes {gpu.container_module} {",
        *globals_,
        f"  func.func private @use_tensor(tensor<{shape}>)",
        f"  func.func private @use_memref(memref<{shape}>)",
        "  func.func @main() {",
        "    %c1 = arith.constant 1 : index",
        *body,
        "    return",
        "  }",
        device_code or module(),
        "}",
    ]
    if blobs:
        lines += ["{-#", "  dialect_resources: {", "    builtin: {", ",\n".join(blobs)]
        lines += ["    }", "  }", "#-}"]
    return "\n".join([*lines, ""])
