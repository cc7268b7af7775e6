"""Seeded generators of kernels, as a tensor compiler would emit them."""

import random

MATH = ["exp", "log", "tanh", "erf", "sqrt", "rsqrt", "exp2", "log2", "log1p", "expm1", "atan"]
ARITHMETIC = ["addf", "subf", "mulf", "divf", "maximumf"]


def body(rng: random.Random, steps: int, calls: int) -> list[str]:
    """Statements that compute `%out` from `%v0` and `%v1`, with `calls` math calls."""
    lines = []
    call_at = set(rng.sample(range(steps), calls))
    for step in range(steps):
        last, result = f"%v{step + 1}", f"%v{step + 2}"
        if step in call_at:
            lines.append(f"{result} = math.{rng.choice(MATH)} {last} : f32")
            continue
        other = f"%v{rng.randrange(max(0, step - 30), step + 1)}"
        if step % 2:
            other = f"%k{step}"
            lines.append(f"{other} = arith.constant {rng.uniform(0.5, 9):.6e} : f32")
        lines.append(f"{result} = arith.{rng.choice(ARITHMETIC)} {last}, {other} : f32")
    return [*lines, f"%out = arith.addf %v{steps + 1}, %v0 : f32"]


def kernel(rng: random.Random, name: str, steps: int = 8, calls: int = 3) -> str:
    statements = "\n      ".join(body(rng, steps, calls))
    return f"""\
  gpu.func @{name}(%a: memref<?xf32>, %b: memref<?xf32>, %c: memref<?xf32>) kernel {{
    %zero = arith.constant 0 : index
    %n = memref.dim %c, %zero : memref<?xf32>
    %i = gpu.global_id x
    %inside = arith.cmpi ult, %i, %n : index
    scf.if %inside {{
      %v0 = memref.load %a[%i] : memref<?xf32>
      %v1 = memref.load %b[%i] : memref<?xf32>
      {statements}
      memref.store %out, %c[%i] : memref<?xf32>
    }}
    gpu.return
  }}
"""


def module(rng: random.Random, name: str = "m", kernels: int = 1, **size: int) -> str:
    functions = "".join(kernel(rng, f"{name}_k{i}", **size) for i in range(kernels))
    return f"gpu.module @{name} {{\n{functions}}}\n"


FEATURES = ["shared", "dynamic", "global", "printf", "helper", "sine", "stack"]
WORKGROUP = "#gpu.address_space<workgroup>"
# The statements that each feature adds to a kernel, to compute %more from %out.
EXTRAS = {
    "shared": f"""%tile = memref.get_global @tile_NAME : memref<33xf32, {WORKGROUP}>
      memref.store %out, %tile[%i] : memref<33xf32, {WORKGROUP}>
      gpu.barrier
      %more = memref.load %tile[%n] : memref<33xf32, {WORKGROUP}>""",
    "dynamic": f"""%bytes = gpu.dynamic_shared_memory : memref<?xi8, {WORKGROUP}>
      %tile = memref.view %bytes[%zero][] : memref<?xi8, {WORKGROUP}> to memref<9xf32, {WORKGROUP}>
      memref.store %out, %tile[%i] : memref<9xf32, {WORKGROUP}>
      %more = memref.load %tile[%n] : memref<9xf32, {WORKGROUP}>""",
    "stack": """%slots = memref.alloca() : memref<99xf32>
      memref.store %out, %slots[%i] : memref<99xf32>
      %more = memref.load %slots[%n] : memref<99xf32>""",
    "global": """%table = memref.get_global @table : memref<4xf32, 1>
      %more = memref.atomic_rmw addf %out, %table[%i] : (f32, memref<4xf32, 1>) -> f32""",
    "printf": """gpu.printf "%f", %out : f32
      %more = arith.negf %out : f32""",
    "helper": "%more = func.call @helper(%out) : (f32) -> f32",
    "undefined": "%more = func.call @undefined(%out) : (f32) -> f32",
    "sine": "%more = math.sin %out : f32",
}
DECLARATIONS = {
    "global": 'memref.global "private" @table : memref<4xf32, 1> = dense<1.0>',
    "helper": "func.func private @helper(%x: f32) -> f32 attributes {no_inline}"
    " { return %x : f32 }",
    "undefined": "func.func private @undefined(f32) -> f32",
}


def mixed_module(rng: random.Random, features: list[str], count: int = 24, calls: int = 3) -> str:
    """Kernels with awkward names, a third of which have one of `features`."""
    parts = [DECLARATIONS.get(feature, "") for feature in features]
    for i in range(count):
        name = rng.choice(
            ["k{}", "k{}_param_0", "_Z{}kPf", "k${}", "entry_{}_kd", "call{}"]
        ).format(i)
        text = kernel(rng, name, steps=rng.randrange(4, 40), calls=calls)
        if features and i % 3 == 0:
            feature = features[i // 3 % len(features)]
            # The first two kernels with this feature share a tile.
            tile = str(max(i, 3 * len(features)))
            extra = EXTRAS[feature].replace("NAME", tile)
            text = text.replace("memref.store %out", f"{extra}\n      memref.store %more")
            declared = f'memref.global "private" @tile_{tile} : memref<33xf32, {WORKGROUP}>'
            declared += " = uninitialized"
            parts += [declared] * (feature == "shared" and declared not in parts)
        parts.append(text)
    return "gpu.module @m {\n" + "\n".join(parts) + "}\n"


def large_module(rng: random.Random) -> str:
    return module(rng, "large", steps=1500, calls=100)


def host_program(rng: random.Random, launches: int = 1) -> str:
    """Host code with `launches` kernels still inside it, as gpu.launch."""
    regions = ""
    for _ in range(launches):
        statements = "\n    ".join(body(rng, 8, 3))
        regions += f"""\
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %one, %gy = %one, %gz = %one)
             threads(%i, %ty, %tz) in (%sx = %n, %sy = %one, %sz = %one) {{
    %v0 = memref.load %a[%i] : memref<?xf32>
    %v1 = memref.load %b[%i] : memref<?xf32>
    {statements}
    memref.store %out, %a[%i] : memref<?xf32>
    gpu.terminator
  }}
"""
    return f"""\
func.func @main(%a: memref<?xf32>, %b: memref<?xf32>, %n: index) {{
  %one = arith.constant 1 : index
{regions}  return
}}
"""
