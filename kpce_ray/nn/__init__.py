"""What every network shares: encoders, tokenizers, batches and the training loop."""
