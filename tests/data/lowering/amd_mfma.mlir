// Matrix cores, buffers and 8-bit floats on CDNA3.
gpu.module @m {
  gpu.func @k(%x: memref<1024xf16>, %y: memref<1024xf32>, %f: memref<?xf8E4M3FNUZ>, %n: i32) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %a = amdgpu.raw_buffer_load %x[%n] : memref<1024xf16>, i32 -> vector<4xf16>
    %zero = arith.constant dense<0.0> : vector<4xf32>
    %c = amdgpu.mfma 16x16x16 %a * %a + %zero blgp = none : vector<4xf16>, vector<4xf16>, vector<4xf32>
    amdgpu.lds_barrier
    %small = memref.load %f[%i] : memref<?xf8E4M3FNUZ>
    %wide = arith.extf %small : f8E4M3FNUZ to f32
    amdgpu.raw_buffer_atomic_fadd %wide -> %y[%n] : f32 -> memref<1024xf32>, i32
    %fat = amdgpu.fat_raw_buffer_cast %y : memref<1024xf32> to memref<1024xf32, #amdgpu.address_space<fat_raw_buffer>>
    vector.store %c, %fat[%i] : memref<1024xf32, #amdgpu.address_space<fat_raw_buffer>>, vector<4xf32>
    gpu.return
  }
}
