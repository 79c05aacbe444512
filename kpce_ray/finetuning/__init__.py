"""`kpce finetune`: ConcEPT's downstream tasks."""
