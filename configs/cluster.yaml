# For the nodes of cluster.yaml: four GPUs train, and up to eight spot GPUs complete through Ray Serve.
# Not yet run on a GPU: these are starting points, not tuned values.
input:
  shard_rows: 10000
teacher:
  max_entities: 50000
classifier:
  layers: 2
  width: 128
  batch_size: 128
  max_steps: null
  learning_rate: 1.0e-3
  max_entities: 200000
extractor:
  batch_size: 64
  max_steps: null
train:
  device: gpu
  workers: 4
  engine: deepspeed
  zero_stage: 2
  max_entities: 500000
  validation_share: 0.02
complete:
  via: serve
  device: gpu
  workers: 16
  workers_per_gpu: 2 # While one replica decodes, the other has the GPU.
  batch_tokens: 65536
