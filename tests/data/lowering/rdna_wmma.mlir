// Matrix instructions on RDNA3.
gpu.module @m {
  gpu.func @k(%x: memref<?xf16>, %y: memref<?xf32>) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %a = vector.load %x[%i] : memref<?xf16>, vector<16xf16>
    %zero = arith.constant dense<0.0> : vector<8xf32>
    %c = amdgpu.wmma 16x16x16 %a * %a + %zero : vector<16xf16>, vector<16xf16>, vector<8xf32>
    vector.store %c, %y[%i] : memref<?xf32>, vector<8xf32>
    gpu.return
  }
}
