// Complex arithmetic.
gpu.module @m {
  gpu.func @k(%x: memref<?xcomplex<f32>>, %y: memref<?xf32>) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %v = memref.load %x[%i] : memref<?xcomplex<f32>>
    %a = complex.mul %v, %v : complex<f32>
    %b = complex.exp %a : complex<f32>
    %c = complex.div %b, %v : complex<f32>
    %d = complex.sqrt %c : complex<f32>
    %e = complex.abs %d : complex<f32>
    memref.store %d, %x[%i] : memref<?xcomplex<f32>>
    memref.store %e, %y[%i] : memref<?xf32>
    gpu.return
  }
}
