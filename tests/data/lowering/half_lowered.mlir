// LLVM's math beside operations that still need lowering.
gpu.module @m {
  gpu.func @k(%p: !llvm.ptr, %x: f64) kernel {
    %a = llvm.intr.fabs(%x) : (f64) -> f64
    %b = llvm.intr.sqrt(%a) : (f64) -> f64
    %c = llvm.intr.pow(%b, %x) : (f64, f64) -> f64
    %d = llvm.intr.fma(%a, %b, %c) : (f64, f64, f64) -> f64
    %e = llvm.intr.floor(%d) : (f64) -> f64
    %f = llvm.frem %e, %x : f64
    llvm.store %f, %p : f64, !llvm.ptr
    gpu.return
  }
}
