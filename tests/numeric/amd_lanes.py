"""AMD's operations that read other lanes of a wave."""

from collections.abc import Callable

from numeric.kernel import Kernel, case, on

Source = Callable[[int], int | None]


def in_row(move: Callable[[int], int]) -> Source:
    """A move within each row of 16 lanes. A lane whose source is outside its row has none."""
    return lambda lane: lane // 16 * 16 + move(lane % 16) if 0 <= move(lane % 16) < 16 else None


# A shift to the left moves values to lower lanes, as it does in AMD's manuals.
WITHIN_ROWS: dict[str, Source] = {
    "quad_perm([2 : i32, 0 : i32, 3 : i32, 3 : i32])": lambda i: i // 4 * 4 + (2, 0, 3, 3)[i % 4],
    "row_shl(3 : i32)": in_row(lambda i: i + 3),
    "row_shr(15 : i32)": in_row(lambda i: i - 15),
    "row_ror(5 : i32)": in_row(lambda i: (i - 5) % 16),
    "row_mirror": in_row(lambda i: 15 - i),
    "row_half_mirror": in_row(lambda i: i // 8 * 8 + 7 - i % 8),
}
# Only gfx9 has these. Each comes with the rows that it is defined for.
ACROSS_ROWS: dict[str, tuple[Source, int]] = {
    "wave_shl": (lambda i: i + 1, 0b1111),
    "wave_shr": (lambda i: i - 1, 0b1111),
    "wave_rol": (lambda i: (i + 1) % 64, 0b1111),
    "wave_ror": (lambda i: (i - 1) % 64, 0b1111),
    "row_bcast_15": (lambda i: i // 16 * 16 - 1, 0b1110),
    "row_bcast_31": (lambda _: 31, 0b1100),
}


@case(["i8", "f16", "f32", "i64"], on("gfx"))
def dpp(k: Kernel, type_: str) -> None:
    """The wave lacks its last lanes, which count as sources that do not exist."""
    k.use_threads(k.setting.wave - 3)
    step = 2**33 + 1 if type_ == "i64" else 1
    values, old = ([sign * step * (1 + i) for i in range(k.threads)] for sign in (1, -1))
    operands = f"{k.input(type_, old)} {k.input(type_, values)}"

    def check(kind: str, source: Source, rows: int, banks: int, zeroes: bool) -> None:
        def result(lane: int) -> int:
            if not (rows >> lane // 16 & 1 and banks >> lane % 16 // 4 & 1):
                return old[lane]
            other = source(lane)
            exists = other is not None and 0 <= other < k.threads
            return values[other or 0] if exists else 0 if zeroes else old[lane]

        masks = f"row_mask = {rows} : i32, bank_mask = {banks} : i32"
        op = f"amdgpu.dpp {operands} {kind} {{{masks}, bound_ctrl = {str(zeroes).lower()}}}"
        k.check(type_, f"{op} : {type_}", map(result, range(k.threads)))

    for kind, source in WITHIN_ROWS.items():
        check(kind, source, 0b1111, 0b1111, zeroes=False)
        check(kind, source, 0b1010, 0b1101, zeroes=True)
    for kind, (source, rows) in ACROSS_ROWS.items() if k.setting.chip.startswith("gfx9") else ():
        check(kind, source, rows, 0b1111, zeroes=False)


@case(only=on("gfx950", "gfx1250"))
def permlane_swap(k: Kernel) -> None:
    k.use_threads(k.setting.wave)
    for type_, count in (("i8", 1), ("f32", 1), ("i64", 1), ("vector<4xf16>", 4)):
        # Some lanes hold the same value as their partner, which the lowering compares.
        values = [[lane % 23 * (lane % 4) + i for i in range(count)] for lane in range(k.threads)]
        operand = k.input(type_, sum(values, []))
        for length in (16, 32)[: k.threads // 32]:
            swapped = [values[lane ^ length] for lane in range(k.threads)]
            k.check(type_, f"amdgpu.permlane_swap {operand} {length} : {type_}", sum(swapped, []))
