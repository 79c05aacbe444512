# Millions of entities on machines that have four or more GPUs already. For autoscaling, see cluster.yaml beside this.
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
  device: gpu
  workers_per_gpu: 4 # While one writes a shard, the others keep the GPU busy.
  gpu_precision: bf16
  compile: true
  batch_tokens: 65536
