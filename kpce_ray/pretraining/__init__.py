"""`kpce pretrain`: ConcEPT's pre-training, and the corpus and taxonomy that it needs."""
