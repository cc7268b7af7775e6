// A kernel with a mistake: it calls a function that nothing defines.
gpu.module @kernels {
  func.func private @swish(f32) -> f32
  gpu.func @activate(%x: memref<f32>) kernel {
    %v = memref.load %x[] : memref<f32>
    %y = func.call @swish(%v) : (f32) -> f32
    memref.store %y, %x[] : memref<f32>
    gpu.return
  }
}
