// Vectors of two dimensions, with masks and reads past the end.
gpu.module @m {
  gpu.func @k(%x: memref<?x?xf32>, %y: memref<?xf32>) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %pad = arith.constant 0.0 : f32
    %a = vector.transfer_read %x[%i, %c0], %pad : memref<?x?xf32>, vector<4x4xf32>
    %t = vector.transpose %a, [1, 0] : vector<4x4xf32> to vector<4x4xf32>
    %m = vector.contract {iterator_types = ["parallel", "parallel", "reduction"], indexing_maps = [
        affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]}
        %a, %t, %a : vector<4x4xf32>, vector<4x4xf32> into vector<4x4xf32>
    %e = math.exp %m : vector<4x4xf32>
    %z = vector.broadcast %pad : f32 to vector<4xf32>
    %r = vector.multi_reduction <add>, %e, %z [1] : vector<4x4xf32> to vector<4xf32>
    %o = vector.outerproduct %r, %r : vector<4xf32>, vector<4xf32>
    %flat = vector.shape_cast %o : vector<4x4xf32> to vector<16xf32>
    %mask = vector.create_mask %i : vector<16xi1>
    vector.maskedstore %y[%i], %mask, %flat : memref<?xf32>, vector<16xi1>, vector<16xf32>
    %step = vector.step : vector<16xindex>
    %g = vector.gather %y[%c0][%step], %mask, %flat
        : memref<?xf32>, vector<16xindex>, vector<16xi1>, vector<16xf32> into vector<16xf32>
    vector.store %g, %y[%c0] : memref<?xf32>, vector<16xf32>
    vector.transfer_write %o, %x[%i, %c0] : vector<4x4xf32>, memref<?x?xf32>
    gpu.return
  }
}
