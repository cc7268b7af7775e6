// Tensor cores and asynchronous copies, through nvgpu.
gpu.module @m {
  gpu.func @k(%x: memref<128x128xf16>, %y: memref<?xvector<2x2xf16>>)
      workgroup(%tile: memref<128x128xf16, #gpu.address_space<workgroup>>) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %copy = nvgpu.device_async_copy %x[%i, %c0], %tile[%i, %c0], 8
        : memref<128x128xf16> to memref<128x128xf16, #gpu.address_space<workgroup>>
    %group = nvgpu.device_async_create_group %copy
    nvgpu.device_async_wait %group
    %a = nvgpu.ldmatrix %tile[%i, %c0] {transpose = false, numTiles = 4 : i32}
        : memref<128x128xf16, #gpu.address_space<workgroup>> -> vector<4x2xf16>
    %b = nvgpu.ldmatrix %tile[%c0, %i] {transpose = true, numTiles = 2 : i32}
        : memref<128x128xf16, #gpu.address_space<workgroup>> -> vector<2x2xf16>
    %c = nvgpu.mma.sync(%a, %b, %b) {mmaShape = [16, 8, 16]}
        : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf16>) -> vector<2x2xf16>
    memref.store %c, %y[%i] : memref<?xvector<2x2xf16>>
    gpu.return
  }
}
