// Every floating-point math operation, on f32.
gpu.module @m {
  gpu.func @k(%x: memref<?xf32>) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %v0 = memref.load %x[%i] : memref<?xf32>
    %v1 = math.absf %v0 : f32
    %v2 = math.acos %v1 : f32
    %v3 = math.acosh %v2 : f32
    %v4 = math.asin %v3 : f32
    %v5 = math.asinh %v4 : f32
    %v6 = math.atan %v5 : f32
    %v7 = math.atanh %v6 : f32
    %v8 = math.cbrt %v7 : f32
    %v9 = math.ceil %v8 : f32
    %v10 = math.cos %v9 : f32
    %v11 = math.cosh %v10 : f32
    %v12 = math.erf %v11 : f32
    %v13 = math.erfc %v12 : f32
    %v14 = math.exp %v13 : f32
    %v15 = math.exp2 %v14 : f32
    %v16 = math.expm1 %v15 : f32
    %v17 = math.floor %v16 : f32
    %v18 = math.log %v17 : f32
    %v19 = math.log10 %v18 : f32
    %v20 = math.log1p %v19 : f32
    %v21 = math.log2 %v20 : f32
    %v22 = math.round %v21 : f32
    %v23 = math.roundeven %v22 : f32
    %v24 = math.rsqrt %v23 : f32
    %v25 = math.sin %v24 : f32
    %v26 = math.sinh %v25 : f32
    %v27 = math.sqrt %v26 : f32
    %v28 = math.tan %v27 : f32
    %v29 = math.tanh %v28 : f32
    %v30 = math.trunc %v29 : f32
    %a = math.atan2 %v30, %v0 : f32
    %b = math.powf %a, %v0 : f32
    %c = math.copysign %b, %v0 : f32
    %d = math.fma %c, %b, %a : f32
    %e = arith.remf %d, %a : f32
    %f = math.clampf %e to [%a, %b] : f32
    %s, %t = math.sincos %f : f32
    %nan = math.isnan %s : f32
    %inf = math.isinf %t : f32
    %g = arith.select %nan, %s, %t : f32
    %h = arith.select %inf, %g, %a : f32
    %m = arith.minnumf %h, %a : f32
    memref.store %m, %x[%i] : memref<?xf32>
    gpu.return
  }
}
