# KPCE as published (Yuan et al., ACL 2023: section 4 and appendix C.2). docs/method.md compares it with the defaults.
# It trains two networks the size of BERT-base, so it wants a GPU.
labels:
  seed: false
  patterns: false
  per_entity: one
topics:
  source: paper # The 17 topics of table 6. With `graph`, the four settings below induce them as the paper did.
  typical_concepts: 100
  min_topics: 3
  max_topics: 30
  word_weight: 0
  max_entities: 1000000
classifier:
  layers: 12
  width: 768
  heads: 12
  max_tokens: 256
  max_entities: 40000
  epochs: 2
  min_steps: 0
  max_steps: null
  batch_size: 16
  learning_rate: 3.0e-5
  weight_decay: 0
  decay: none
  dropout: 0.1
  attention_dropout: 0.1
  token_dropout: 0
extractor:
  encoder: google-bert/bert-base-uncased # For Chinese: google-bert/bert-base-chinese
  head: softmax
  training_topics: graph
  augment: false
  freeze_embeddings: false
  window_tokens: 256
  max_span_tokens: 30
  whole_words: false
  later_weight: 1
  threshold: 0.12
  start_weight: 0.3
  epochs: 2
  min_steps: 0
  max_steps: null
  batch_size: 4
  learning_rate: 3.0e-5
  head_learning_rate: 3.0e-5
  weight_decay: 0
  decay: none
  dropout: 0.1
  attention_dropout: 0.1
train:
  max_entities: 100000
  validation_share: 0.1
  precision: fp32
complete:
  candidate_floor: 0.12
