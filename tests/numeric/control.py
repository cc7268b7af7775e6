"""Thread numbers, control flow, calls, affine and messages."""

import itertools

from numeric.kernel import Kernel, case, on


@case([((5, 3, 2), (2, 3, 2)), ((300, 1, 1), (1, 1, 2))])
def identities(k: Kernel, block: tuple[int, int, int], grid: tuple[int, int, int]) -> None:
    k.block, k.grid = block, grid
    places = list(itertools.product(*(range(n) for n in (*grid[::-1], *block[::-1]))))
    for axis, name in enumerate("xyz"):
        blocks, threads = ([place[end - axis] for place in places] for end in (2, 5))
        k.check("index", f"gpu.thread_id {name}", threads)
        k.check("index", f"gpu.block_id {name}", blocks)
        k.check("index", f"gpu.block_dim {name}", [block[axis]])
        k.check("index", f"gpu.grid_dim {name}", [grid[axis]])
        everywhere = [b * block[axis] + t for b, t in zip(blocks, threads, strict=True)]
        k.check("index", f"gpu.global_id {name}", everywhere)


@case(only=on("sm_9"))
def clusters_of_one_block(k: Kernel) -> None:
    k.grid = (3, 1, 1)
    k.check("index", "gpu.cluster_id x", range(3))
    k.check("index", "gpu.cluster_dim x", [3])
    k.check("index", "gpu.cluster_block_id x", [0])
    k.check("index", "gpu.cluster_dim_blocks x", [1])


@case()
def structured_control(k: Kernel) -> None:
    k.use_threads(7)
    triangle = [t * (t - 1) // 2 for t in range(7)]
    add = "%next = arith.addi %sum, %i : index\n{}.yield %next : index"
    loop = "scf.for %i = %c0 to %t step %c1 iter_args(%sum = %c0) -> index"
    k.check("index", f"{loop} {{ {add.format('scf')} }}", triangle)
    loop = "affine.for %i = 0 to %t iter_args(%sum = %c0) -> index"
    k.check("index", f"{loop} {{ {add.format('affine')} }}", triangle)
    parallel = """scf.parallel (%i) = (%c0) to (%t) step (%c1) init (%c0) -> index {
      scf.reduce(%i : index) { ^bb0(%a: index, %b: index):
        %s = arith.addi %a, %b : index
        scf.reduce.return %s : index } }"""
    k.check("index", parallel, triangle)
    doubling = """scf.while (%x = %c1) : (index) -> index {
      %more = arith.cmpi ult, %x, %t : index
      scf.condition(%more) %x : index } do { ^bb0(%y: index):
      %twice = arith.addi %y, %y : index
      scf.yield %twice : index }"""
    k.check("index", doubling, [1, 1, 2, 4, 4, 8, 8])
    switch = """scf.index_switch %t -> index
      case 2 { scf.yield %c7 : index } case 5 { scf.yield %c3 : index }
      default { scf.yield %t : index }"""
    k.check("index", switch, [0, 1, 7, 3, 4, 3, 6])
    branches = f"""scf.execute_region -> index {{
      cf.switch {k.input("i32", range(7))} : i32, [default: ^test, 1: ^end(%c8 : index)]
    ^test:
      %small = arith.cmpi ult, %t, %c4 : index
      cf.cond_br %small, ^end(%t : index), ^large
    ^large:
      cf.br ^end(%c0 : index)
    ^end(%r: index):
      scf.yield %r : index }}"""
    k.check("index", branches, [0, 8, 2, 3, 0, 0, 0])
    cells = k.memref("memref<7x2xindex>", [9] * 14, [0, 1] * 7)
    k.code(f"scf.forall (%i) in (2) {{ memref.store %i, {cells}[%t, %i] : memref<7x2xindex> }}")


@case()
def affine_indices(k: Kernel) -> None:
    values = range(-5, 6)
    k.use_threads(len(values))
    x = k.input("index", values)
    for text, meaning in {
        "x floordiv 3": lambda x: x // 3,
        "x ceildiv 3": lambda x: -(-x // 3),
        "x mod 3": lambda x: x % 3,
    }.items():
        k.check("index", f"affine.apply affine_map<(x) -> ({text})>({x})", map(meaning, values))
    for choose in (min, max):
        op = f"affine.{choose.__name__} affine_map<(x) -> (x, 2 - x)>({x})"
        k.check("index", op, [choose(v, 2 - v) for v in values])
    k.code("%row, %column = affine.delinearize_index %t into (3, 4) : index, index")
    swapped = [t % 4 * 3 + t // 4 for t in range(11)]
    k.check("index", "affine.linearize_index [%column, %row] by (4, 3) : index", swapped)
    branch = f"""affine.if affine_set<()[x] : (x - 2 >= 0)>()[{x}] -> index {{
      affine.yield %c1 : index }} else {{ affine.yield %c0 : index }}"""
    k.check("index", branch, [v >= 2 for v in values])


@case()
def affine_memory(k: Kernel) -> None:
    m = "memref<6xf32>"
    source, target = k.memref(m, range(6)), k.memref(m, [0] * 6, [3, 2, 1, 0, 1, 2])
    k.code(f"""affine.parallel (%i) = (0) to (4) {{
      affine.prefetch {source}[%i], read, locality<3>, data : {m}
      %x = affine.load {source}[%i] : {m}
      affine.store %x, {target}[3 - %i] : {m} }}
    %pair = affine.vector_load {source}[1] : {m}, vector<2xf32>
    affine.vector_store %pair, {target}[4] : {m}, vector<2xf32>""")


@case()
def calls(k: Kernel) -> None:
    k.use_threads(6)
    k.helpers = """func.func @factorial(%n: index) -> index {
      %one = arith.constant 1 : index
      %done = arith.cmpi ule, %n, %one : index
      %r = scf.if %done -> index { scf.yield %one : index } else {
        %less = arith.subi %n, %one : index
        %rest = func.call @factorial(%less) : (index) -> index
        %all = arith.muli %n, %rest : index
        scf.yield %all : index }
      return %r : index }
    func.func @both(%m: memref<6xf32>, %i: index) -> (memref<6xf32>, f32) {
      %x = memref.load %m[%i] : memref<6xf32>
      return %m, %x : memref<6xf32>, f32 }"""
    factorials = [1, 1, 2, 6, 24, 120]
    k.check("index", "func.call @factorial(%t) : (index) -> index", factorials)
    pointer = k.value("func.constant @factorial : (index) -> index")
    k.check("index", f"func.call_indirect {pointer}(%t) : (index) -> index", factorials)
    m = k.memref("memref<6xf32>", range(6))
    k.code(f"%r:2 = func.call @both({m}, %t) : (memref<6xf32>, index) -> (memref<6xf32>, f32)")
    k.output("f32", "%r#1", range(6))
    k.check("f32", "memref.load %r#0[%c5] : memref<6xf32>", [5])


@case()
def printf(k: Kernel) -> None:
    if not k.setting.is_nvidia:
        # The executor stands in for the library's functions, which must not be inlined.
        k.flags = ["-O0"]
    for text, printed, arguments in [
        ("%hhd %hhd %d", "5 -6 9", [("i8", 5), ("i8", -6), ("i32", 9)]),
        ("%d %u %x %d", "-5 200 fffe 1", [("i8", -5), ("i8", 200), ("i16", -2), ("i1", 1)]),
        ("%d %d %lld %lld", "3 4 -5 -6", [("index", 3), ("i64", 4), ("i32", -5), ("index", -6)]),
        ("%d %.2f %.1f", "1 0.25 -3.0", [("i32", 1), ("f16", 0.25), ("bf16", -3)]),
        ("100%% %g %g", "100% 1.5 1e+100", [("f32", 1.5), ("f64", 1e100)]),
    ]:
        names = ", ".join(k.input(type_, [value]) for type_, value in arguments)
        k.code(f'gpu.printf "{text}\\n", {names} : {", ".join(type_ for type_, _ in arguments)}')
        k.prints.append(printed)


@case(["holds", "fails"])
def assertion(k: Kernel, outcome: str) -> None:
    k.use_threads(2)
    if not k.setting.is_nvidia:
        k.flags = ["-O0"]
    k.code(f'cf.assert {k.input("i1", [True, outcome == "holds"])}, "it must hold"')
    k.output("index", "%t", [0, 1])
    k.traps = "trapped" if outcome == "fails" else ""


@case()
def unreachable(k: Kernel) -> None:
    """A branch that no thread takes leaves the others as they are."""
    k.use_threads(4)
    k.helpers = """func.func @name(%n: i32) -> i32 {
      cf.switch %n : i32, [default: ^never, 1: ^one, 5: ^five]
    ^never:
      ub.unreachable
    ^one:
      %ten = arith.constant 10 : i32
      return %ten : i32
    ^five:
      return %n : i32 }"""
    k.check(
        "i32", f"func.call @name({k.input('i32', [1, 5, 5, 1])}) : (i32) -> i32", [10, 5, 5, 10]
    )
