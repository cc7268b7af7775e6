// Every floating-point math operation, on vector<2xf32>.
gpu.module @m {
  gpu.func @k(%x: memref<?xvector<2xf32>>) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %v0 = memref.load %x[%i] : memref<?xvector<2xf32>>
    %v1 = math.absf %v0 : vector<2xf32>
    %v2 = math.acos %v1 : vector<2xf32>
    %v3 = math.acosh %v2 : vector<2xf32>
    %v4 = math.asin %v3 : vector<2xf32>
    %v5 = math.asinh %v4 : vector<2xf32>
    %v6 = math.atan %v5 : vector<2xf32>
    %v7 = math.atanh %v6 : vector<2xf32>
    %v8 = math.cbrt %v7 : vector<2xf32>
    %v9 = math.ceil %v8 : vector<2xf32>
    %v10 = math.cos %v9 : vector<2xf32>
    %v11 = math.cosh %v10 : vector<2xf32>
    %v12 = math.erf %v11 : vector<2xf32>
    %v13 = math.erfc %v12 : vector<2xf32>
    %v14 = math.exp %v13 : vector<2xf32>
    %v15 = math.exp2 %v14 : vector<2xf32>
    %v16 = math.expm1 %v15 : vector<2xf32>
    %v17 = math.floor %v16 : vector<2xf32>
    %v18 = math.log %v17 : vector<2xf32>
    %v19 = math.log10 %v18 : vector<2xf32>
    %v20 = math.log1p %v19 : vector<2xf32>
    %v21 = math.log2 %v20 : vector<2xf32>
    %v22 = math.round %v21 : vector<2xf32>
    %v23 = math.roundeven %v22 : vector<2xf32>
    %v24 = math.rsqrt %v23 : vector<2xf32>
    %v25 = math.sin %v24 : vector<2xf32>
    %v26 = math.sinh %v25 : vector<2xf32>
    %v27 = math.sqrt %v26 : vector<2xf32>
    %v28 = math.tan %v27 : vector<2xf32>
    %v29 = math.tanh %v28 : vector<2xf32>
    %v30 = math.trunc %v29 : vector<2xf32>
    %a = math.atan2 %v30, %v0 : vector<2xf32>
    %b = math.powf %a, %v0 : vector<2xf32>
    %c = math.copysign %b, %v0 : vector<2xf32>
    %d = math.fma %c, %b, %a : vector<2xf32>
    %e = arith.remf %d, %a : vector<2xf32>
    %f = math.clampf %e to [%a, %b] : vector<2xf32>
    %s, %t = math.sincos %f : vector<2xf32>
    %nan = math.isnan %s : vector<2xf32>
    %inf = math.isinf %t : vector<2xf32>
    %g = arith.select %nan, %s, %t : vector<2xi1>, vector<2xf32>
    %h = arith.select %inf, %g, %a : vector<2xi1>, vector<2xf32>
    %m = arith.minnumf %h, %a : vector<2xf32>
    memref.store %m, %x[%i] : memref<?xvector<2xf32>>
    gpu.return
  }
}
