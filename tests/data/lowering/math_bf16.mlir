// Every floating-point math operation, on bf16.
gpu.module @m {
  gpu.func @k(%x: memref<?xbf16>) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %v0 = memref.load %x[%i] : memref<?xbf16>
    %v1 = math.absf %v0 : bf16
    %v2 = math.acos %v1 : bf16
    %v3 = math.acosh %v2 : bf16
    %v4 = math.asin %v3 : bf16
    %v5 = math.asinh %v4 : bf16
    %v6 = math.atan %v5 : bf16
    %v7 = math.atanh %v6 : bf16
    %v8 = math.cbrt %v7 : bf16
    %v9 = math.ceil %v8 : bf16
    %v10 = math.cos %v9 : bf16
    %v11 = math.cosh %v10 : bf16
    %v12 = math.erf %v11 : bf16
    %v13 = math.erfc %v12 : bf16
    %v14 = math.exp %v13 : bf16
    %v15 = math.exp2 %v14 : bf16
    %v16 = math.expm1 %v15 : bf16
    %v17 = math.floor %v16 : bf16
    %v18 = math.log %v17 : bf16
    %v19 = math.log10 %v18 : bf16
    %v20 = math.log1p %v19 : bf16
    %v21 = math.log2 %v20 : bf16
    %v22 = math.round %v21 : bf16
    %v23 = math.roundeven %v22 : bf16
    %v24 = math.rsqrt %v23 : bf16
    %v25 = math.sin %v24 : bf16
    %v26 = math.sinh %v25 : bf16
    %v27 = math.sqrt %v26 : bf16
    %v28 = math.tan %v27 : bf16
    %v29 = math.tanh %v28 : bf16
    %v30 = math.trunc %v29 : bf16
    %a = math.atan2 %v30, %v0 : bf16
    %b = math.powf %a, %v0 : bf16
    %c = math.copysign %b, %v0 : bf16
    %d = math.fma %c, %b, %a : bf16
    %e = arith.remf %d, %a : bf16
    %f = math.clampf %e to [%a, %b] : bf16
    %s, %t = math.sincos %f : bf16
    %nan = math.isnan %s : bf16
    %inf = math.isinf %t : bf16
    %g = arith.select %nan, %s, %t : bf16
    %h = arith.select %inf, %g, %a : bf16
    %m = arith.minnumf %h, %a : bf16
    memref.store %m, %x[%i] : memref<?xbf16>
    gpu.return
  }
}
