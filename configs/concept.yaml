# ConcEPT as published (sections 3.2 and 3.3), on 8 GPUs. Give it to all three commands.
# Not yet run on a GPU. train.workers and pretrain.micro_batch_size follow the hardware, and leave the batch at 256.
corpus:
  max_tokens: 512
  min_score: 0.3
taxonomy:
  min_mentions: 100000 # The paper counted Tagme's mentions. The wiki's own links are fewer.
  min_searched_mentions: 10000
  min_qrank: 1000000
  single_word: true
pretrain:
  encoder: google-bert/bert-base-uncased
  min_steps: 100000
  max_steps: 100000
  batch_size: 256
  micro_batch_size: 16
  learning_rate: 2.0e-5
  head_learning_rate: 2.0e-5
  weight_decay: 0.01
  dropout: 0.1
  attention_dropout: 0.1
  mask_rate: 0.15
  mention_mask_rate: 0.15
  evaluate_steps: 1000
train:
  device: gpu
  workers: 8
  engine: deepspeed
  zero_stage: 2
recovery:
  save_seconds: 600
