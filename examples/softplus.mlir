// y[i] = log(1 + exp(x[i])), one thread for each element.
gpu.module @activations {
  gpu.func @softplus(%x: memref<?xf32>, %y: memref<?xf32>) kernel {
    %c0 = arith.constant 0 : index
    %n = memref.dim %x, %c0 : memref<?xf32>
    %i = gpu.global_id x
    %inside = arith.cmpi ult, %i, %n : index
    scf.if %inside {
      // As max(x, 0) + log(1 + exp(-|x|)), which cannot overflow.
      %zero = arith.constant 0.0 : f32
      %v = memref.load %x[%i] : memref<?xf32>
      %abs = math.absf %v : f32
      %neg = arith.negf %abs : f32
      %exp = math.exp %neg : f32
      %log = math.log1p %exp : f32
      %max = arith.maximumf %v, %zero : f32
      %sum = arith.addf %max, %log : f32
      memref.store %sum, %y[%i] : memref<?xf32>
    }
    gpu.return
  }
}
