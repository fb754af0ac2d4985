"""Files in and out: every format becomes, or is made from, a stream of Arrow batches."""
