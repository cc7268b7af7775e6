// Every floating-point math operation, on f16.
gpu.module @m {
  gpu.func @k(%x: memref<?xf16>) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %v0 = memref.load %x[%i] : memref<?xf16>
    %v1 = math.absf %v0 : f16
    %v2 = math.acos %v1 : f16
    %v3 = math.acosh %v2 : f16
    %v4 = math.asin %v3 : f16
    %v5 = math.asinh %v4 : f16
    %v6 = math.atan %v5 : f16
    %v7 = math.atanh %v6 : f16
    %v8 = math.cbrt %v7 : f16
    %v9 = math.ceil %v8 : f16
    %v10 = math.cos %v9 : f16
    %v11 = math.cosh %v10 : f16
    %v12 = math.erf %v11 : f16
    %v13 = math.erfc %v12 : f16
    %v14 = math.exp %v13 : f16
    %v15 = math.exp2 %v14 : f16
    %v16 = math.expm1 %v15 : f16
    %v17 = math.floor %v16 : f16
    %v18 = math.log %v17 : f16
    %v19 = math.log10 %v18 : f16
    %v20 = math.log1p %v19 : f16
    %v21 = math.log2 %v20 : f16
    %v22 = math.round %v21 : f16
    %v23 = math.roundeven %v22 : f16
    %v24 = math.rsqrt %v23 : f16
    %v25 = math.sin %v24 : f16
    %v26 = math.sinh %v25 : f16
    %v27 = math.sqrt %v26 : f16
    %v28 = math.tan %v27 : f16
    %v29 = math.tanh %v28 : f16
    %v30 = math.trunc %v29 : f16
    %a = math.atan2 %v30, %v0 : f16
    %b = math.powf %a, %v0 : f16
    %c = math.copysign %b, %v0 : f16
    %d = math.fma %c, %b, %a : f16
    %e = arith.remf %d, %a : f16
    %f = math.clampf %e to [%a, %b] : f16
    %s, %t = math.sincos %f : f16
    %nan = math.isnan %s : f16
    %inf = math.isinf %t : f16
    %g = arith.select %nan, %s, %t : f16
    %h = arith.select %inf, %g, %a : f16
    %m = arith.minnumf %h, %a : f16
    memref.store %m, %x[%i] : memref<?xf16>
    gpu.return
  }
}
